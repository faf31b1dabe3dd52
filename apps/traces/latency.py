"""A histogram of durations as one long decimal, with a group of digits for each bin.

PostgreSQL can then add and subtract histograms with a plain `sum`.
"""

from collections import Counter

DIGITS = 12
BINS_A_DOUBLING = 8  # So a percentile is within 5% of the truth.
LONGEST_MS = 2**27
Histogram = Counter[int]


def sql(milliseconds: str) -> str:
    """The histogram of one duration."""
    bounded = f"least(greatest({milliseconds}, 1), {LONGEST_MS})::float8"
    number = f"round(ln({bounded}) / ln(2::float8) * {BINS_A_DOUBLING})::int"
    return f"('1e' || {DIGITS} * {number})::numeric"


def histogram(digits: str) -> Histogram:
    """Bin 0 is the last group of digits. The empty bins at that end are left out."""
    top, last = len(digits), len(digits.rstrip("0"))
    ends = range(top % DIGITS or DIGITS, last + DIGITS, DIGITS) if last else ()
    return Counter({(top - end) // DIGITS: int(digits[max(end - DIGITS, 0) : end]) for end in ends})


def percentile(counts: Histogram, share: float) -> float | None:
    """In seconds."""
    wanted, seen = share * counts.total(), 0
    for number in sorted(counts):
        seen += counts[number]
        if seen and seen >= wanted:
            return float(2 ** (number / BINS_A_DOUBLING) / 1000)
    return None
