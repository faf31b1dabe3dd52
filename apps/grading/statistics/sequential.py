"""Tests and intervals that stay valid whenever a run is stopped, and for whatever reason.

A gambler stakes a fixed share of their capital on each task falling above (or below) a supposed
mean. If that mean is true, the capital, averaged over stakes, ever grows twentyfold with a chance
of at most 5% (Ville's inequality). For passes and fails, it is a beta mixture on discordant pairs.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from fractions import Fraction

from apps.grading.statistics.intervals import ALPHA, Interval, Sample, mean

STAKES = 200
STEPS = 30
MOST_VALUES = 500


def _log_capital(sample: Sample) -> Callable[[float], float]:
    """For values from 0 to 1, as a function of the supposed mean."""
    import numpy as np

    values, counts = np.array(list(sample)), np.array(list(sample.values()))
    if len(values) > MOST_VALUES:
        # The work grows with the number of values, so close ones stand together at their mean.
        _, bins = np.unique(np.round(values * MOST_VALUES), return_inverse=True)
        sums, counts = np.bincount(bins, values * counts), np.bincount(bins, counts)
        values = sums / counts
    stakes = (np.arange(STAKES)[:, None] + 0.5) / STAKES

    def at(supposed: float) -> float:
        gains = (values - supposed) / supposed, (supposed - values) / (1 - supposed)
        logs = np.concatenate([np.log1p(stakes * each) @ counts for each in gains])
        return float(np.logaddexp.reduce(logs) - math.log(len(logs)))

    return at


def anytime_test(differences: Mapping[Fraction, int]) -> float:
    """Two-sided p, that the mean difference is zero."""
    if not differences:
        return 1.0
    sample = {float(value + 1) / 2: count for value, count in differences.items()}
    return math.exp(-max(_log_capital(sample)(0.5), 0))


def anytime_interval(sample: Sample, *, floor: float = 0, alpha: float = ALPHA) -> Interval:
    """The means, from `floor` to 1, that the same test does not rule out."""
    width = 1 - floor
    scaled: dict[float, float] = defaultdict(float)
    for value, count in sample.items():
        scaled[(value - floor) / width] += count  # Values a rounding error apart may become one.
    capital = _log_capital(scaled)

    def edge(inside: float, outside: float) -> float:
        for _ in range(STEPS if abs(inside - outside) > 1e-6 else 0):
            middle = (inside + outside) / 2
            is_ruled_out = capital(middle) > -math.log(alpha)
            inside, outside = (inside, middle) if is_ruled_out else (middle, outside)
        return floor + outside * width

    return Interval(*(edge(mean(scaled) or 0, end) for end in (0, 1)))
