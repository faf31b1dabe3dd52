"""How far reviewers agree, beyond what chance would give."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

Level = Literal["nominal", "ordinal", "interval"]
# The values that one unit was given, and how many units were given just those.
Units = Mapping[tuple[float, ...], int]


def krippendorff_alpha(units: Units, level: Level) -> float | None:
    """1 is full agreement and 0 is chance. None if the values that can be paired never vary."""
    pairable = [(Counter(values), count) for values, count in units.items() if len(values) > 1]
    totals: Counter[float] = Counter()
    for values, count in pairable:
        totals.update({value: times * count for value, times in values.items()})
    if len(totals) < 2:
        return None
    places = _middle_ranks(totals) if level == "ordinal" else {each: each for each in totals}

    def disagreement(values: Counter[float]) -> float:
        distances = (
            (1 if level == "nominal" else (places[one] - places[other]) ** 2) * m * n
            for one, m in values.items()
            for other, n in values.items()
            if one != other
        )
        return sum(distances) / (values.total() - 1)

    observed = sum(disagreement(values) * count for values, count in pairable)
    return 1 - observed / disagreement(totals)


def _middle_ranks(totals: Counter[float]) -> dict[float, float]:
    """The ordinal distance between two values is the interval distance between these."""
    ranks, below = {}, 0
    for value, count in sorted(totals.items()):
        ranks[value] = below + count / 2
        below += count
    return ranks
