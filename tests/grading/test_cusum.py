import random

import pytest

from apps.grading.statistics.cusum import Cusum

MONTH = 200 * 30


def changes(test, rng, rate, count):
    return [each for _ in range(count) if (each := test.add(rng.random() < rate))]


def after_baseline(seed, rate=0.9):
    test, rng = Cusum(), random.Random(seed)
    changes(test, rng, rate, 500)
    return test, rng


@pytest.mark.parametrize(("rate", "months"), [(0.9, 200), (0.5, 50), (0.99, 50), (1, 1), (0, 1)])
def test_a_steady_rate_raises_under_one_false_alert_a_month(rate, months):
    found = [changes(*after_baseline(seed, rate), rate, MONTH) for seed in range(months)]
    a_month = sum(each.has_fallen for month in found for each in month) / months
    print(f"{rate}: {a_month} false alerts a month")
    assert a_month < 1


def test_a_fall_to_70_percent_alerts_within_100_grades_nine_times_in_ten():
    found = [changes(*after_baseline(seed), 0.7, 100) for seed in range(1000)]
    share = sum(any(each.has_fallen for each in trial) for trial in found) / 1000
    print(f"{share} in time")
    assert share >= 0.9


def test_one_alert_comes_when_it_starts_and_one_when_it_recovers():
    clean = 0
    for seed in range(100):
        test, rng = after_baseline(seed)
        found = changes(test, rng, 0.7, 2000) + changes(test, rng, 0.9, 400)
        clean += [each.has_fallen for each in found] == [True, False]
    assert clean >= 90
