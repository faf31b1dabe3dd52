import itertools
import random
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from apps.grading.statistics.comparison import Tally, compare
from apps.grading.statistics.intervals import pass_at_k, pass_hat_k, wilson
from apps.grading.statistics.significance import holm, sign_flip_test

PASS, FAIL, MISSING, OUTAGE = Tally(1), Tally(0, 1), Tally(missing=1), Tally(outages=1)


def test_published_values():
    assert wilson(17 / 20, 20) == pytest.approx((0.6396, 0.9476), abs=5e-5)
    assert wilson(1, 5) == pytest.approx((0.5655, 1), abs=5e-5)
    assert (pass_hat_k(3, 5, 2), pass_at_k(3, 5, 2)) == pytest.approx((0.3, 0.9))
    assert sign_flip_test({Fraction(1): 8, Fraction(-1): 2}) == pytest.approx(0.109375)
    assert [p for p, _ in holm([0.01, 0.04, 0.03])] == pytest.approx([0.03, 0.06, 0.06])


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_one_repeat_is_mcnemars_exact_test(wins, losses):
    ours = sign_flip_test({Fraction(1): wins, Fraction(-1): losses})
    assert ours == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, rel=1e-6, abs=1e-200)


@given(st.lists(st.fractions(-1, 1, max_denominator=5), min_size=1, max_size=9))
def test_the_sign_flip_test_equals_trying_every_sign(differences):
    flips = list(itertools.product(*((each, -each) for each in differences)))
    expected = sum(abs(sum(flip)) >= abs(sum(differences)) for flip in flips) / len(flips)
    assert sign_flip_test(Counter(differences)) == pytest.approx(expected)


tally = st.integers(0, 3).map(lambda passes: Tally(passes, 3 - passes))


@given(
    st.lists(st.dictionaries(st.tuples(tally, tally), st.integers(1, 12), min_size=1), max_size=3)
)
def test_the_interval_never_contradicts_the_verdict(candidates):
    for found in compare(candidates):
        low, high = found.interval
        assert low <= found.difference <= high
        assert found.verdict == ("better" if low > 0 else "worse" if high < 0 else "undecided")


@pytest.mark.parametrize(
    ("gap", "count", "verdict"),
    [(MISSING, 1, "better"), (MISSING, 6, "incomplete"), (OUTAGE, 4, "incomplete")],
)
def test_a_verdict_that_missing_results_could_change_is_incomplete(gap, count, verdict):
    assert compare([{(FAIL, PASS): 10, (PASS, gap): count}])[0].verdict == verdict


@pytest.mark.parametrize(("repeats", "tasks"), [(1, 30), (1, 200), (5, 30), (5, 200)])
def test_equal_models_get_a_winner_at_most_one_time_in_twenty(repeats, tasks):
    rng, trials = random.Random(repeats * tasks), 1500

    def attempts(difficulty):
        # A model's repeats share the task's difficulty and its own knack for that task.
        knack = rng.betavariate(0.1 + difficulty, 1.1 - difficulty)
        passes = sum(rng.random() < knack for _ in range(repeats))
        return Tally(passes, repeats - passes)

    winners = 0
    for _ in range(trials):
        pairs = Counter((attempts(d), attempts(d)) for d in (rng.random() for _ in range(tasks)))
        winners += compare([pairs])[0].verdict != "undecided"
    print(f"False winners: {winners / trials:.2%}")
    assert winners > 0
    assert stats.binomtest(winners, trials, 0.05, alternative="greater").pvalue > 0.05
