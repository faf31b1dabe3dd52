import math
import warnings
from itertools import product

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from apps.grading.statistics.confusion import Confusion
from apps.grading.statistics.correction import (
    CannotCorrectError,
    Judged,
    by_error_rates,
    by_own_ratings,
    true_rate,
)
from apps.grading.statistics.intervals import wilson

CELLS = [(True, True), (True, False), (False, True), (False, False)]


def width(interval):
    return interval.high - interval.low


def cells_at(rate):
    """The chance of each cell, for a judge of sensitivity 0.9 and specificity 0.7."""
    return [rate * 0.9, (1 - rate) * 0.3, rate * 0.1, (1 - rate) * 0.7]


def test_kappa_is_scikit_learns_on_every_small_table_and_some_large_ones():
    large = np.random.default_rng(1).integers(0, 300, (20, 4)).tolist()
    for counts in [*product((0, 1, 4), repeat=4), *large][1:]:
        pairs = [cell for cell, count in zip(CELLS, counts, strict=True) for _ in range(count)]
        with warnings.catch_warnings(action="ignore"):
            theirs = cohen_kappa_score(*zip(*pairs, strict=True), labels=[False, True])
        ours = Confusion.of((unit, *pair) for unit, pair in enumerate(pairs))
        assert ours == (*counts, 1)
        assert ours.kappa == (None if math.isnan(theirs) else pytest.approx(theirs)), counts


def test_the_shares_of_a_table():
    table = Confusion(both_passed=17, wrongly_passed=0, wrongly_failed=3, both_failed=5)
    assert table.agreement.rate == 22 / 25
    assert table.sensitivity == (0.85, pytest.approx((0.6396, 0.9476), abs=1e-4))
    assert table.specificity == (1, pytest.approx((0.5655, 1), abs=1e-4))
    empty = Confusion.of([])
    assert {empty.agreement, empty.sensitivity, empty.specificity, empty.kappa} == {None}


def test_copies_of_an_answer_narrow_nothing():
    once = list(enumerate(CELLS * 5 + CELLS[:1] * 20 + CELLS[3:] * 20))
    tables = [Confusion.of((task, *cell) for task, cell in once * times) for times in (1, 4)]
    assert tables[0].agreement == tables[1].agreement
    for method in (by_own_ratings, by_error_rates):
        assert method(Judged(60, 40), tables[0]) == method(Judged(60, 40), tables[1])


def test_a_judge_that_passes_80_percent_implies_83():
    assert true_rate(0.8, 0.9, 0.7) == pytest.approx(0.8333, abs=1e-4)
    rated = Confusion(90, 30, 10, 70)
    assert by_error_rates(Judged(800, 200), rated).rate == pytest.approx(0.8333, abs=1e-4)
    assert by_error_rates(Judged(800, 200, 100, 900), rated).rate == pytest.approx(0.4667, abs=1e-4)


def test_own_ratings_are_weighted_by_the_judges_passes_and_fails():
    share = by_own_ratings(Judged(600, 200, 50, 150), Confusion(18, 2, 5, 15))
    assert share.rate == pytest.approx((50 + 600 * 0.9 + 200 * 0.25) / 1000)
    assert share == by_own_ratings(Judged(600, 200, 50, 150), Confusion(18, 2, 5, 15))


def test_unrated_fails_widen_the_interval_and_leave_the_estimate():
    rate, interval = by_own_ratings(Judged(900, 100), Confusion(both_passed=100))
    assert (rate, interval.high > 0.98) == (0.9, True)


@pytest.mark.parametrize(
    ("judged", "rated", "why"),
    [
        (Judged(80, 20), Confusion(10, 2, 2, 10), "takes 30 answers"),
        (Judged(80, 20), Confusion(90, 1, 5, 3), "5 answers that reviewers fail, and has 4"),
        (Judged(80, 20), Confusion(24, 16, 16, 20), "not clearly better than chance"),
        (Judged(80, 20), Confusion(5, 40, 40, 5), "not clearly better than chance"),
        (Judged(1000, 0), Confusion(90, 30, 10, 70), "does not fit"),
    ],
)
def test_error_rates_that_prove_nothing_are_refused(judged, rated, why):
    with pytest.raises(CannotCorrectError, match=why):
        by_error_rates(judged, rated)


@pytest.mark.parametrize("truth", [0.5, 0.8, 0.95])
def test_200_ratings_of_10000_answers_cover_the_truth_and_beat_the_ratings_alone(truth):
    random, covered, widths, alone = np.random.default_rng(7), 0, [], []
    for cells in random.multinomial(10_000, cells_at(truth), size=4000):
        rated = Confusion(*random.multivariate_hypergeometric(cells, 200).tolist())
        interval = by_own_ratings(Judged(cells[:2].sum(), cells[2:].sum()), rated).interval
        covered += interval.low <= truth <= interval.high
        widths.append(width(interval))
        alone.append(width(wilson(rated.people_passed / 200, 200)))
    print(f"covered {covered / 4000:.1%}, width {np.median(widths):.4f} / {np.median(alone):.4f}")
    assert covered >= 0.93 * 4000
    assert np.median(widths) < np.median(alone)


@pytest.mark.parametrize("truth", [0.5, 0.8, 0.95])
def test_error_rates_from_answers_of_another_quality_cover_the_truth(truth):
    random, covered, widths = np.random.default_rng(7), 0, []
    for cells in random.multinomial(10_000, cells_at(truth), size=500):
        rated = Confusion(*random.multinomial(200, cells_at(0.7)).tolist())
        try:
            interval = by_error_rates(Judged(cells[:2].sum(), cells[2:].sum()), rated).interval
        except CannotCorrectError:
            continue
        covered += interval.low <= truth <= interval.high
        widths.append(width(interval))
    print(f"covered {covered} of {len(widths)}, width {np.median(widths):.4f}")
    assert covered >= 0.93 * 500
