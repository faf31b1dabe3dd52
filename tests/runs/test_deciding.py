import json
import random
import statistics
from collections import Counter

import pytest
from django.core.exceptions import ValidationError

from apps.datasets.content import TaskContent
from apps.grading.statistics.comparison import Tally, compare
from apps.grading.statistics.sequential import anytime_interval, anytime_test
from apps.runs import reopening
from apps.runs.summary import summary_of
from tests.support import public_data
from tests.support.factories import NUMBER, evaluate, finish, make_dataset, sums


def test_equal_models_get_a_false_verdict_at_most_one_time_in_twenty():
    """It looks after every tenth task, and each of the 900 is a chance to stop."""
    rng, false, trials = random.Random(1), 0, 600
    for _ in range(trials):
        differences = Counter()
        for task in range(1, 901):
            chance = rng.random()
            differences[(rng.random() < chance) - (rng.random() < chance)] += 1
            if task % 10 == 0 and anytime_test(differences) < 0.05:
                false += 1
                break
    print(f"false verdicts: {false / trials:.1%}")
    assert false / trials <= 0.05


def test_an_interval_holds_the_truth_at_every_look():
    rng, missed = random.Random(2), 0
    for _ in range(100):
        sample, looks = Counter(), []
        for task in range(1, 201):
            sample[sum(rng.random() < 0.8 for _ in range(3)) / 3] += 1
            looks += [anytime_interval(sample)] if task in (5, 10, 20, 40, 80, 200) else []
        missed += any(not low <= 0.8 <= high for low, high in looks)
    assert (missed <= 5, looks[-1].high - looks[-1].low < 0.15) == (True, True)


@pytest.mark.parametrize("wins", range(0, 30, 3))
def test_the_interval_never_contradicts_the_verdict(wins):
    pairs = {(Tally(0, 1), Tally(1, 0)): wins, (Tally(1, 0), Tally(0, 1)): 3}
    (found,) = compare([pairs | {(Tally(1, 0), Tally(1, 0)): 50}], is_sequential=True)
    assert (found.verdict == "better") == (found.interval.low > 0) == (wins >= 18)


@pytest.mark.django_db(transaction=True)
def test_the_gsm8k_replay_is_decided_in_a_median_of_150_tasks_or_fewer(workspace, models):
    path = public_data.public_file("gsm8k/example_model_solutions_first900.jsonl")
    rows = {row["question"]: row for row in map(json.loads, path.read_text().splitlines())}
    names = ("6b_verification", "175b_verification")
    for name in names:
        models[name] = lambda request: rows[request.prompt][request.model]["solution"]
    tasks = [TaskContent(question, row["ground_truth"]) for question, row in rows.items()]
    dataset, used = make_dataset(workspace, tasks, [NUMBER]), []
    for seed in range(15):
        models.requests.clear()
        run = evaluate(dataset, *names, stop_when_decided=True, seed=seed)
        assert (run.stop_reason, summary_of(run).comparisons[0].verdict) == ("decided", "better")
        used.append(len(models.requests) / 2)
    print(f"tasks paid for: {sorted(used)}")
    assert statistics.median(used) <= 150


@pytest.mark.django_db(transaction=True)
def test_a_decided_run_can_be_resumed_to_its_end(workspace, models):
    dataset = make_dataset(workspace, sums(100), [NUMBER])
    run = evaluate(dataset, "right", "wrong", stop_when_decided=True)
    assert (run.status, run.done < 120, summary_of(run).comparisons[0].verdict) == (
        "STOPPED",
        True,
        "worse",
    )
    reopening.resume(run=run, options=reopening.Reopening())
    assert (finish(run).status, summary_of(run).comparisons[0].tasks) == ("COMPLETED", 100)
    assert evaluate(dataset, "right", "gpt-4o-mini", stop_when_decided=True).status == "COMPLETED"
    with pytest.raises(ValidationError, match="two or more"):
        evaluate(dataset, stop_when_decided=True)
