"""Whether a candidate beats the baseline. The task is the unit of evidence."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

from apps.grading.statistics.intervals import ALPHA, NORMAL, Interval, difference_interval, mean
from apps.grading.statistics.sequential import anytime_interval, anytime_test
from apps.grading.statistics.significance import holm, sign_flip_test

Finding = Literal["better", "worse", "undecided", "incomplete"]


class Tally(NamedTuple):
    """One task's repeats under one value."""

    passed: int = 0
    failed: int = 0
    outages: int = 0  # They count as failures, though the agent never had its chance.
    missing: int = 0  # Judge errors and attempts not run.

    @property
    def graded(self) -> int:
        return self.passed + self.failed + self.outages

    @property
    def rate(self) -> Fraction | None:
        return Fraction(self.passed, self.graded) if self.graded else None

    @property
    def best_case(self) -> Fraction:
        return 1 - Fraction(self.failed, self.graded + self.missing)

    @property
    def worst_case(self) -> Fraction:
        return Fraction(self.passed, self.graded + self.missing)


# How many tasks had each pair of tallies: the baseline's, then the candidate's.
Pairs = Mapping[tuple[Tally, Tally], int]
Test = Callable[[Mapping[Fraction, int]], float]


@dataclass(frozen=True)
class Comparison:
    tasks: int
    improved: int
    regressed: int
    difference: float | None
    interval: Interval | None
    p_value: float
    verdict: Finding


def paired_difference(baseline: Tally, candidate: Tally) -> Fraction | None:
    before, after = baseline.rate, candidate.rate
    return None if before is None or after is None else after - before


def compare(candidates: Sequence[Pairs], *, is_sequential: bool = False) -> list[Comparison]:
    """A run that may stop once it is decided needs the sequential test, even if it goes on."""
    test = anytime_test if is_sequential else sign_flip_test
    observed = [_differences(pairs, paired_difference) for pairs in candidates]
    p_values = [test(differences) for differences in observed]
    comparisons = []
    for index, (p_value, factor) in enumerate(holm(p_values)):
        differences = observed[index]
        sample = {float(value): count for value, count in differences.items()}
        finding = _finding(differences, p_value)
        interval = None
        if sample:
            interval = _interval(sample, finding, p_values[index], factor, is_sequential)
        if _extremes(candidates[index], index, p_values, test) - {finding}:
            finding = "incomplete"
        comparisons.append(
            Comparison(
                tasks=differences.total(),
                improved=sum(count for value, count in differences.items() if value > 0),
                regressed=sum(count for value, count in differences.items() if value < 0),
                difference=mean(sample),
                interval=interval,
                p_value=p_value,
                verdict=finding,
            )
        )
    return comparisons


def _differences(
    pairs: Pairs, subtract: Callable[[Tally, Tally], Fraction | None]
) -> Counter[Fraction]:
    differences: Counter[Fraction] = Counter()
    for pair, count in pairs.items():
        if (difference := subtract(*pair)) is not None:
            differences[difference] += count
    return differences


def _finding(differences: Mapping[Fraction, int], p_value: float) -> Finding:
    if p_value >= ALPHA:
        return "undecided"
    return "better" if sum(value * count for value, count in differences.items()) > 0 else "worse"


def _extremes(pairs: Pairs, index: int, p_values: Sequence[float], test: Test) -> set[Finding]:
    """The findings if every missing result favoured the candidate, and if every one hurt it."""
    findings: set[Finding] = set()
    if any(tally.missing or tally.outages for pair in pairs for tally in pair):
        for differences in (
            _differences(pairs, lambda base, other: other.best_case - base.worst_case),
            _differences(pairs, lambda base, other: other.worst_case - base.best_case),
        ):
            family = [*p_values[:index], test(differences), *p_values[index + 1 :]]
            findings.add(_finding(differences, holm(family)[index][0]))
    return findings


def _interval(
    sample: Mapping[float, int], finding: Finding, p: float, factor: int, is_sequential: bool
) -> Interval:
    """As wide as Holm's method is strict. Where it and the exact test disagree, the test wins."""
    z = NORMAL.inv_cdf(1 - ALPHA / (2 * factor))
    if is_sequential:
        low, high = anytime_interval(sample, floor=-1, alpha=ALPHA / factor)
    else:
        low, high = difference_interval(sample, z)
    if finding == "undecided":
        return Interval(min(low, 0.0), max(high, 0.0))
    if low > 0 or high < 0:
        return Interval(low, high)
    # The limit that the test itself implies, which is on the estimate's side of zero.
    limit = (mean(sample) or 0.0) * (1 + z / NORMAL.inv_cdf(p / 2))
    return Interval(limit, high) if finding == "better" else Interval(low, limit)
