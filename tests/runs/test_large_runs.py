"""What is stored, kept or batched for the sake of large runs, tried on small ones."""

import random
from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from apps.core import keeping
from apps.grading.statistics import sequential
from apps.runs import costs, services, sheets, summary, task_list
from apps.runs.models import Attempt, Grade, Run
from tests.support.factories import JUDGE, NUMBER, make_benchmark, make_dataset, make_run, sums
from tests.support.judged import judged_run

pytestmark = pytest.mark.usefixtures("models")


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(keeping, "WORTH_KEEPING_SECONDS", -1)
    monkeypatch.setattr(summary, "LARGE", 1)
    monkeypatch.setattr(task_list, "FIRST_SCAN", 2)
    monkeypatch.setattr(sheets, "ATTEMPTS_AT_ONCE", 4)


def queries(action, holding=""):
    with CaptureQueriesContext(connection) as captured:
        action()
    return sum(holding in each["sql"] for each in captured)


def ended(run):
    Run.objects.filter(id=run.id).update(finished_at=None, done=run.total, answered=run.total)
    services.end_if_over(run=run)
    return run


def overrule(api, run, number, passed):
    grade = Grade.objects.get(attempt__run=run, attempt__task_number=number)
    body = {"passed": passed, "reason": "Wrong"}
    api.write(f"/runs/{run.id}/grades/{grade.id}/overrule", body, 200, "PUT")


def test_a_worker_renews_a_live_runs_figures_and_its_end_is_exact(workspace, api, pages):
    run = make_run(make_benchmark(make_dataset(workspace), threshold=100))

    def standing():
        status = api.get(f"/runs/{run.id}/status")
        return status["values"][0]["passed"], status["gate"] and status["gate"]["passed"]

    assert standing() == (0, None)
    run.attempts.update(outcome="passed")
    Run.objects.update(summary_expires_at=timezone.now())
    page = reverse("runs:detail", args=[workspace.slug, run.id])
    headers = {"HX-Request": "true", "HX-Target": "live"}
    assert not queries(lambda: pages.get(page, {"show": "error"}, headers=headers), "runs_attempt")
    summary.renew_live_summaries()
    assert standing() == (3, None)
    Run.objects.update(summary_expires_at=timezone.now() + timedelta(hours=1))
    run.attempts.filter(task_number=1).update(outcome="failed")
    summary.renew_live_summaries()
    assert standing() == (3, None)
    ended(run)
    assert standing() == (2, False)


def test_a_slow_renewal_never_replaces_the_last_results(workspace, api, monkeypatch):
    run, summarise = make_run(make_benchmark(make_dataset(workspace))), summary.summarise

    def overtaken(live):
        found = summarise(live)
        run.attempts.update(outcome="passed")
        ended(run)
        return found

    monkeypatch.setattr(summary, "summarise", overtaken)
    Run.objects.update(summary_expires_at=timezone.now())
    summary.renew_live_summaries()
    assert api.get(f"/runs/{run.id}/status")["values"][0]["passed"] == 3


def test_kept_figures_and_the_gate_follow_overrules_in_either_run(workspace, api):
    dataset = make_dataset(workspace, sums(6), [JUDGE])
    old = ended(judged_run(workspace, [True] * 6, dataset=dataset))
    gated = {"baseline_run_id": old.id, "fail_on_regression": True}
    new = ended(judged_run(workspace, [False] * 6, dataset=dataset, **gated))

    def seen():
        broken = api.walk(f"/runs/{new.id}/compare/tasks", limit=2)
        (group,) = api.get(f"/runs/{new.id}/split")["groups"]
        return [each["candidate"]["number"] for each in broken], group["values"][0]["passed"]

    assert seen() == ([1, 2, 3, 4, 5, 6], 0)
    assert not queries(seen, "string_agg")
    assert not api.get(f"/runs/{new.id}/status")["gate"]["passed"]
    overrule(api, old, 2, False)
    assert seen() == ([1, 3, 4, 5, 6], 0)
    overrule(api, new, 5, True)
    assert seen() == ([1, 3, 4, 6], 1)
    gate = api.get(f"/runs/{new.id}/status")["gate"]
    assert (gate["passed"], gate["checks"][1]["taskNumbers"]) == (True, [1, 3, 4, 6])


def test_scores_are_averaged_within_a_task_first(workspace, api):
    run = make_run(make_benchmark(make_dataset(workspace), "right", "wrong"), runs_per_task=2)
    scores = [[0.1, 0.3, 0.9, None], [None, None, 0.2, 0.4], [0.6, 0.6, 0.0, 1.0]]
    for attempt in run.attempts.all():
        attempt.score = scores[attempt.task_number - 1][attempt.cell_number]
        attempt.outcome = "judge_error" if attempt.score is None else "passed"
        attempt.save()
    status = api.get(f"/runs/{ended(run).id}/status")
    assert [each["score"] for each in status["cells"]] == pytest.approx([0.35, 0.45, 1.1 / 3, 0.7])
    assert [each["score"] for each in status["values"]] == pytest.approx([0.4, 1.7 / 3])
    assert status["comparisons"][0]["scoreDifference"] == pytest.approx(0.3)
    (group,) = api.get(f"/runs/{run.id}/split")["groups"]
    assert group["values"][0]["interval"] == status["values"][0]["interval"]


def test_filters_find_tasks_in_any_window_in_both_directions(workspace):
    run = ended(judged_run(workspace, [number not in (1, 12, 13, 21) for number in range(1, 23)]))

    def found(after=0, backwards=False, **wanted):
        wanted = task_list.TaskFilter(**wanted)
        return list(task_list.matching_tasks(run, wanted, after=after, backwards=backwards))

    assert found(show="failed") == found(criterion="Polite") == [1, 12, 13, 21]
    assert found(21, True, show="failed") == [13, 12, 1]
    assert found(show="failed", criterion="Polite", words="20") == [21]
    assert not queries(lambda: found(show="error"))


def test_tasks_with_their_own_criteria_count_toward_their_judges(workspace, api):
    owns = [[NUMBER | {"name": f"Own {n}"}, *[JUDGE] * (n < 2)] for n in range(4)] + [[]]
    tasks = [task._replace(criteria=own) for task, own in zip(sums(5), owns, strict=True)]
    benchmark = make_benchmark(make_dataset(workspace, tasks), judge_model="openai:judge")
    path = f"/benchmarks/{benchmark.id}/estimate"
    assert api.get(path)["judgeCalls"] == 3  # The task with none falls back on a judge.
    assert not queries(lambda: api.get(path), "jsonb_path_query_array")


def test_more_tasks_with_their_own_criteria_start_in_no_more_queries(workspace):
    def start(count):
        tasks = [each._replace(criteria=[NUMBER | {"name": each.golden}]) for each in sums(count)]
        benchmark = make_benchmark(make_dataset(workspace, tasks))
        return queries(lambda: make_run(benchmark))

    assert start(1) >= start(5)


def test_more_capped_and_gated_runs_take_no_more_queries(workspace, api):
    workspace.organization.prices.create(model="right", input=1, output=4)
    tasks = [task._replace(metadata={"mustPass": True}) for task in sums(2)]
    benchmark = make_benchmark(make_dataset(workspace, tasks))
    path, counts = f"/benchmarks/{benchmark.id}/runs", []
    for failed in (1, 2, 1):
        run = make_run(benchmark, max_cost_usd=5)
        run.attempts.exclude(task_number=failed).update(outcome="passed")
        ended(run)
        api.get(path)
        counts.append(queries(lambda: api.get(path)))
    assert len(set(counts)) == 1
    assert [(each["brokenTasks"][0]["number"], each["chargedUsd"]) for each in api.get(path)] == [
        (1, 0),
        (2, 0),
        (1, 0),
    ]
    assert [each["number"] for each in api.get(path, limit=1, before=3)] == [2]


def test_costs_are_refreshed_only_where_they_may_have_changed(workspace):
    run = ended(judged_run(workspace, [True]))
    table = Attempt._meta.db_table

    def repriced(since):
        return queries(lambda: costs.refresh_costs(workspace=workspace, since=since), table)

    assert (repriced(run.created_at), repriced(timezone.now())) == (1, 0)
    long_ago = timezone.now() - costs.LATE_SPANS
    Run.objects.update(awaits_spans=True, summary_expires_at=timezone.now() + timedelta(hours=1))
    assert not queries(costs.count_late_spans, table)
    Run.objects.update(finished_at=long_ago, summary_expires_at=long_ago)
    assert [queries(costs.count_late_spans, table) for _ in range(2)] == [1, 0]
    assert not Run.objects.get().awaits_spans


def test_a_sequential_interval_counts_every_task_however_close_their_scores(monkeypatch):
    interval = sequential.anytime_interval
    assert interval({0.1: 5, 0.3 - 0.2: 5}, floor=-1) == pytest.approx(
        interval({0.1: 10}, floor=-1)
    )
    scores = Counter(random.Random(seed).random() for seed in range(1000))
    binned = interval(scores)
    monkeypatch.setattr(sequential, "MOST_VALUES", len(scores))
    assert binned == pytest.approx(interval(scores), abs=1e-5)
