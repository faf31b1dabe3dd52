from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.grading.statistics.agreement import krippendorff_alpha

# Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability": 4 observers by 12 units.
OBSERVERS = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
PUBLISHED = [tuple(int(v) for v in unit if v != ".") for unit in zip(*OBSERVERS, strict=True)]
LEVELS = st.sampled_from(["nominal", "ordinal", "interval"])
UNITS = st.lists(st.lists(st.integers(0, 4), max_size=4).map(tuple), max_size=15)


def alpha(units, level):
    return krippendorff_alpha(Counter(units), level)


@pytest.mark.parametrize(
    ("level", "expected"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)]
)
def test_the_published_example(level, expected):
    assert alpha(PUBLISHED, level) == pytest.approx(expected, abs=5e-4)


@given(UNITS, LEVELS)
def test_it_equals_the_definition_over_every_pair(units, level):
    paired = [unit for unit in units if len(unit) > 1]
    values = [value for unit in paired for value in unit]

    def distance(a, b):
        between = sum(min(a, b) <= value <= max(a, b) for value in values)
        ordinal = between - (values.count(a) + values.count(b)) / 2
        return {"nominal": a != b, "ordinal": ordinal**2, "interval": (a - b) ** 2}[level]

    def spread(some):
        return sum(distance(*pair) for pair in permutations(some, 2)) / (len(some) - 1)

    if len(set(values)) < 2:
        assert alpha(units, level) is None
    else:
        assert alpha(units, level) == pytest.approx(1 - sum(map(spread, paired)) / spread(values))


@given(UNITS, LEVELS)
def test_order_lone_ratings_and_the_direction_of_the_scale_do_not_matter(units, level):
    mirrored = [tuple(10 - 2 * value for value in reversed(unit)) for unit in units]
    assert alpha([*mirrored, (7,)], level) == pytest.approx(alpha(units, level))


@given(st.sets(st.integers(0, 9), min_size=2), LEVELS)
def test_full_agreement_is_one(values, level):
    assert alpha([(value, value) for value in values], level) == 1
