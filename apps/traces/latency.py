"""A histogram of durations as one long decimal, with a group of digits for each bin.

PostgreSQL can then add and subtract histograms with a plain `sum`.
"""

DIGITS = 12
BINS_A_DOUBLING = 8  # So a percentile is within 5% of the truth.
LONGEST_MS = 2**27


def sql(milliseconds: str) -> str:
    """The histogram of one duration."""
    bounded = f"least(greatest({milliseconds}, 1), {LONGEST_MS})::float8"
    number = f"round(ln({bounded}) / ln(2::float8) * {BINS_A_DOUBLING})::int"
    return f"('1e' || {DIGITS} * {number})::numeric"


def percentile(histogram: int, share: float) -> float | None:
    """In seconds."""
    digits = str(histogram)
    counts = [int(digits[max(end - DIGITS, 0) : end]) for end in range(len(digits), 0, -DIGITS)]
    wanted, seen = share * sum(counts), 0
    for number, count in enumerate(counts):
        seen += count
        if count and seen >= wanted:
            return float(2 ** (number / BINS_A_DOUBLING) / 1000)
    return None
