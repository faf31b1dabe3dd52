"""The pass rate that people would have given, from a judge's verdicts and a random sample.

Intervals come from Jeffreys draws with a fixed seed, so the same counts give the same result.
"""

from typing import TYPE_CHECKING, NamedTuple

from apps.grading.statistics.confusion import Confusion, Share
from apps.grading.statistics.intervals import ALPHA, Interval

if TYPE_CHECKING:
    from numpy import float64
    from numpy.random import Generator
    from numpy.typing import NDArray

    Draws = NDArray[float64]

DRAWS = 4000
JEFFREYS = 0.5
FEWEST_RATED = 30
FEWEST_OF_EACH = 5  # Of people's passes, and of their fails.


class Judged(NamedTuple):
    """What a pass rate is made of. The counts add up to its independent units, such as tasks."""

    passed: float  # Where the judge decides.
    failed: float
    fixed_passes: float = 0  # Whatever it says.
    fixed_failures: float = 0

    def rate_if(self, true_passes: float) -> float:
        return min((self.fixed_passes + true_passes) / sum(self), 1.0)


class CannotCorrectError(Exception):
    """Its message says why, for people to read."""


def by_own_ratings(judged: Judged, rated: Confusion) -> Share:
    """For ratings drawn at random from the very answers that the judge decides.

    It weights people's pass rate within the judge's passes and within its fails. That assumes
    nothing about the judge: a poor one only widens the interval.
    """
    random = _seeded()
    passed, failed, fixed = _shares(random, judged)
    draws = (
        fixed
        + passed * _rates(random, rated.both_passed, rated.wrongly_passed, rated.worth)
        + failed * _rates(random, rated.wrongly_failed, rated.both_failed, rated.worth)
    )
    passes = rated.both_passed + rated.wrongly_passed
    fails = rated.total - passes
    # Where nothing is rated, the estimate takes the judge's word. The interval does not.
    upheld = rated.both_passed / passes if passes else 1
    overturned = rated.wrongly_failed / fails if fails else 0
    return _share(judged.rate_if(judged.passed * upheld + judged.failed * overturned), draws)


def by_error_rates(judged: Judged, rated: Confusion) -> Share:
    """For random ratings from another run or period. It assumes that the judge errs alike here."""
    if problem := shortfall(rated):
        raise CannotCorrectError(problem)
    if not beats_chance(rated):
        raise CannotCorrectError("The judge is not clearly better than chance.")
    assert rated.sensitivity
    assert rated.specificity
    random = _seeded()
    sensitivity, specificity = _error_rates(random, rated)
    passed, failed, fixed = _shares(random, judged)
    decided = passed + failed
    implied = (passed / decided + specificity - 1) / (sensitivity + specificity - 1)
    is_possible = (implied >= 0) & (implied <= 1)
    if is_possible.mean() < ALPHA / 2:
        raise CannotCorrectError("The judge's pass rate here does not fit those error rates.")
    draws = fixed + decided * implied.clip(0, 1)
    size = judged.passed + judged.failed
    rate = true_rate(judged.passed / (size or 1), rated.sensitivity.rate, rated.specificity.rate)
    # Draws that were clipped pile up at an end, and alone would claim certainty there.
    return _share(judged.rate_if(rate * size), draws, draws[is_possible])


def true_rate(judge_rate: float, sensitivity: float, specificity: float) -> float:
    """Rogan and Gladen's estimate."""
    return min(max((judge_rate + specificity - 1) / (sensitivity + specificity - 1), 0), 1)


def shortfall(rated: Confusion) -> str:
    """Why there are too few ratings to tell a judge's error rates, if there are."""
    if rated.total < FEWEST_RATED:
        return f"It takes {FEWEST_RATED} answers both rated and judged, and has {rated.total}."
    for verb, count in (("pass", rated.people_passed), ("fail", rated.people_failed)):
        if count < FEWEST_OF_EACH:
            return f"It takes {FEWEST_OF_EACH} answers that reviewers {verb}, and has {count}."
    return ""


def beats_chance(rated: Confusion) -> bool:
    """Whether the interval of sensitivity plus specificity lies above 1."""
    sensitivity, specificity = _error_rates(_seeded(), rated)
    return (rated.kappa or 0) > 0 and bool((sensitivity + specificity <= 1).mean() < ALPHA / 2)


def _seeded() -> "Generator":
    from numpy.random import default_rng

    return default_rng(0)


def _rates(random: "Generator", hits: int, misses: int, worth: float) -> "Draws":
    return random.beta(hits * worth + JEFFREYS, misses * worth + JEFFREYS, DRAWS)


def _error_rates(random: "Generator", rated: Confusion) -> tuple["Draws", "Draws"]:
    return (
        _rates(random, rated.both_passed, rated.wrongly_failed, rated.worth),
        _rates(random, rated.both_failed, rated.wrongly_passed, rated.worth),
    )


def _shares(random: "Generator", judged: Judged) -> tuple["Draws", "Draws", "Draws"]:
    """Of the judge's passes, its fails and the fixed passes: the answers are a sample too."""
    counts = (judged.passed + JEFFREYS, judged.failed + JEFFREYS, *judged[2:])
    passed, failed, fixed, rest = (random.standard_gamma(each, DRAWS) for each in counts)
    whole = passed + failed + fixed + rest
    return passed / whole, failed / whole, fixed / whole


def _share(rate: float, *samples: "Draws") -> Share:
    """With an interval that holds the estimate and the middle 95% of each sample."""
    ends = [rate]
    for sample in samples:
        ordered, tail = sample.copy(), int(len(sample) * ALPHA / 2)
        ordered.sort()
        ends += [float(ordered[tail]), float(ordered[-1 - tail])]
    return Share(rate, Interval(min(ends), min(max(ends), 1.0)))
