import math
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

LARGEST_EXACT_MIXTURE = 2000


def sign_flip_test(differences: Mapping[Fraction, int]) -> float:
    """Two-sided p: how often random signs on the tasks' differences give a sum this far from 0.

    Exact, unless more than 2,000 tasks differ, and by unequal amounts. Then the normal limit is
    closer than any digit shown.
    """
    differences = {value: count for value, count in differences.items() if value and count}
    scale = math.lcm(*(value.denominator for value in differences))
    step = math.gcd(*(int(value * scale) for value in differences))
    sizes: Counter[int] = Counter()
    observed = 0
    for value, count in differences.items():
        steps = int(value * scale) // step
        sizes[abs(steps)] += count
        observed += steps * count
    if observed == 0:
        return 1.0
    if len(sizes) > 1 and sizes.total() > LARGEST_EXACT_MIXTURE:
        variance = sum(size**2 * count for size, count in sizes.items())
        return math.erfc((abs(observed) - 1) / math.sqrt(2 * variance))
    total = sum(size * count for size, count in sizes.items())
    return min(1.0, 2 * _chance_of_at_most((total - abs(observed)) // 2, sizes))


def _chance_of_at_most(limit: int, sizes: Mapping[int, int]) -> float:
    """That the sizes whose coin falls heads sum to `limit` or less."""
    import numpy as np

    chances = np.zeros(limit + 1)
    for index, (size, count) in enumerate(sizes.items()):
        heads = np.arange(1, min(count, limit // size) + 1)
        log_ways = np.concatenate([[0], np.cumsum(np.log((count - heads + 1) / heads))])
        binomial = np.exp(log_ways - count * math.log(2))
        before, chances = chances, np.zeros(limit + 1)
        if index == 0:
            chances[: len(binomial) * size : size] = binomial
            continue
        for shift in np.flatnonzero(binomial):
            chances[shift * size :] += binomial[shift] * before[: limit + 1 - shift * size]
    return float(chances.sum())


def holm(p_values: Sequence[float]) -> list[tuple[float, int]]:
    """Each p-value adjusted for the others, with the factor that Holm's method gave it."""
    adjusted, highest = {}, 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        factor = len(p_values) - rank
        highest = max(highest, min(1.0, factor * p_values[index]))
        adjusted[index] = (highest, factor)
    return [adjusted[index] for index in range(len(p_values))]
