"""Estimates and their 95% intervals. Samples are histograms: a value and how many tasks had it."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

ALPHA = 0.05
NORMAL = NormalDist()
Z = NORMAL.inv_cdf(1 - ALPHA / 2)

Sample = Mapping[float, float]


class Interval(NamedTuple):
    low: float
    high: float


def mean(sample: Sample) -> float | None:
    size = sum(sample.values())
    return math.fsum(value * count for value, count in sample.items()) / size if size else None


def wilson(rate: float, size: float) -> Interval:
    centre = rate + Z**2 / (2 * size)
    spread = Z * math.sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2))
    scale = 1 + Z**2 / size
    # Rounding must not leave a rate of 0 or 1 outside its own interval.
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return Interval(max(0.0, min(low, rate)), min(1.0, max(high, rate)))


def mean_interval(sample: Sample, *, floor: float, padding: float, z: float = Z) -> Interval:
    """A normal interval for values from `floor` to 1, after adding `padding` tasks at each end.

    Without them, a few tasks that happen to agree would claim certainty.
    """
    padded = [*sample.items(), (floor, padding), (1.0, padding)]
    size = sum(count for _, count in padded)
    centre = sum(value * count for value, count in padded) / size
    variance = sum((value - centre) ** 2 * count for value, count in padded) / size
    spread, estimate = z * math.sqrt(variance / size), mean(sample) or 0.0
    return Interval(
        max(floor, min(centre - spread, estimate)), min(1.0, max(centre + spread, estimate))
    )


def score_interval(scores: Sample) -> Interval:
    """For passes and fails alone, this is Agresti and Coull's interval."""
    return mean_interval(scores, floor=0.0, padding=2)


def difference_interval(differences: Sample, z: float = Z) -> Interval:
    """For passes and fails alone, this is Bonett and Price's interval for paired rates."""
    return mean_interval(differences, floor=-1.0, padding=1, z=z)


def pass_hat_k(passes: int, tries: int, k: int) -> float:
    """The chance that k of a task's tries, drawn at random, all passed."""
    return math.comb(passes, k) / math.comb(tries, k)


def pass_at_k(passes: int, tries: int, k: int) -> float:
    """The chance that at least one of them passed."""
    return 1 - pass_hat_k(tries - passes, tries, k)


def detectable_difference(tasks: int, *, comparisons: int, disagreement: float) -> float | None:
    """The true difference that a run finds four times in five, if it can find any."""
    z = NORMAL.inv_cdf(1 - ALPHA / (2 * comparisons)) + NORMAL.inv_cdf(0.8)
    if tasks <= z**2:
        return None
    # A difference implies at least as much disagreement, which matters in a small run.
    return max(z * math.sqrt(disagreement / tasks), z**2 / tasks)
