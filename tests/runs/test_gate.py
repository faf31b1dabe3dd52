import pytest

from apps.accounts.actors import actor_of_key
from apps.accounts.models import AuditEntry
from apps.accounts.services import create_workspace
from apps.datasets import must_pass
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.datasets.models import Dataset
from apps.grading.definitions import parse_definitions
from apps.runs.costs import refresh_costs
from apps.runs.models import Grade, Run
from apps.runs.overruling import overrule
from apps.traces.models import Session
from tests.support.factories import (
    JUDGE,
    NUMBER,
    evaluate,
    finish,
    make_benchmark,
    make_dataset,
    make_run,
    sums,
)
from tests.support.model_server import Reply, add_up, verdict

pytestmark = pytest.mark.django_db(transaction=True)


def wrong_below(count):
    return lambda request: add_up(request, int(add_up(request)) <= count)


@pytest.fixture
def run(api, models):
    def start(benchmark, **options):
        started = api.write(f"/benchmarks/{benchmark.id}/runs", options)
        finish(Run.objects.get(id=started["id"]))
        return api.get(f"/runs/{started['id']}/status")

    return start


def missed(run):
    return [each["name"] for each in run["gate"]["checks"] if not each["passed"]]


def test_the_threshold_spares_the_baseline_and_counts_ungraded_attempts(workspace, run, models):
    dataset = make_dataset(workspace, sums(4), [JUDGE, NUMBER])
    design = {"judge_model": "openai:judge", "threshold": 100}
    benchmark = make_benchmark(dataset, "wrong", "right", **design)
    assert run(benchmark)["gate"]["passed"]
    models["judge"] = lambda request: "Hmm" if "is 0 " in request.prompt else verdict()
    found = run(benchmark)
    assert (found["values"][1]["passRate"], found["gate"]["reasons"]) == (
        1,
        ["openai:right passed 3 of 4 attempts, below the threshold of 100%."],
    )


def test_a_decided_run_ignores_the_attempts_that_it_did_not_need(workspace, api, run):
    benchmark = make_benchmark(make_dataset(workspace, sums(150)), "wrong", "right", threshold=100)
    found = run(benchmark, stopWhenDecided=True, failOnRegression=True)
    assert (found["stopReason"], found["gate"]["passed"]) == ("decided", True)
    assert f"which saved {300 - found['done']} of 300 attempts" in found["headline"]
    against = {"baselineRunId": found["id"], "failOnRegression": True}
    api.write(f"/benchmarks/{benchmark.id}/runs", against | {"stopWhenDecided": True}, status=400)
    later = run(benchmark, **against)
    assert [each["verdict"] for each in later["comparisons"]] == ["better", *["undecided"] * 2]


def test_a_regrade_does_not_make_a_failed_run_whole(workspace, api, run, models):
    models["right"] = lambda request: (
        add_up(request) if len(models.requests) <= 3 else Reply("Incorrect API key", 401)
    )
    benchmark = make_benchmark(make_dataset(workspace, sums(30), [NUMBER]), threshold=1)
    failed = run(benchmark, concurrency=1)
    api.write(f"/runs/{failed['id']}/regrade")
    finish(Run.objects.get(id=failed["id"]))
    assert missed(api.get(f"/runs/{failed['id']}/status")) == ["The run finished"]


def test_new_metadata_keeps_a_tasks_mark_unless_it_names_it(workspace, api):
    path = f"/datasets/{make_dataset(workspace).id}/items"
    task = api.write(path, {"prompt": "Hi", "mustPass": True})
    for metadata, is_marked in (({"topic": "x"}, True), ({"must pass": "no"}, False)):
        changed = api.write(f"/items/{task['id']}", {"metadata": metadata}, 200, "PATCH")
        assert must_pass.is_marked(changed["metadata"]) is is_marked


def test_a_regression_is_against_the_given_run_then_the_pin(workspace, api, run, models):
    benchmark = make_benchmark(make_dataset(workspace, sums(20)))
    good = run(benchmark)
    assert good["gate"] is None
    assert api.write(f"/runs/{good['id']}/pin", status=200, method="PUT")["isPinned"]
    models["right"] = wrong_below(10)
    assert run(benchmark)["comparisons"] == []
    bad = run(benchmark, failOnRegression=True)
    (found,) = bad["comparisons"]
    assert (found["verdict"], found["baselineRun"]["id"]) == ("worse", good["id"])
    assert (missed(bad), len(bad["brokenTasks"])) == (["No regression: openai:right"], 10)
    assert bad["headline"].startswith("openai:right is worse than openai:right in run 1, by 50.0")
    assert run(benchmark, failOnRegression=True, baselineRunId=bad["id"])["gate"]["passed"]
    ungated = run(benchmark, baselineRunId=good["id"])
    assert (ungated["gate"], ungated["comparisons"][0]["verdict"]) == (None, "worse")

    api.write(f"/runs/{bad['id']}/pin", status=200, method="DELETE")
    assert api.get(f"/benchmarks/{benchmark.id}")["pinnedRunId"] == good["id"]
    api.write(f"/runs/{good['id']}/pin", status=200, method="DELETE")
    assert api.get(f"/benchmarks/{benchmark.id}")["pinnedRunId"] is None
    assert AuditEntry.objects.filter(action__endswith="pinned").count() == 2


def test_a_new_price_changes_no_verdict(workspace, api, run):
    dataset = make_dataset(workspace, sums(12))
    baseline = run(make_benchmark(dataset, "right"))["id"]
    found = run(make_benchmark(dataset, "wrong"), baselineRunId=baseline, failOnRegression=True)
    assert found["comparisons"][0]["verdict"] == "worse"
    for grade in Grade.objects.filter(attempt__run=baseline):
        overruled = {"grade_id": grade.id, "passed": False, "reason": "Luck."}
        overrule(actor=actor_of_key(api.key), run=Run.objects.get(id=baseline), **overruled)
    Session.objects.update(cost=1)
    refresh_costs(workspace=workspace)
    now = api.get(f"/runs/{found['id']}/status")
    assert (now["costUsd"], now["gate"], now["comparisons"]) == (
        12,
        found["gate"],
        found["comparisons"],
    )


def test_undecided_lists_what_broke_and_incomplete_fails(workspace, run, models):
    benchmark = make_benchmark(make_dataset(workspace, sums(20)), "right", "new")
    models["new"] = wrong_below(2)
    found = run(benchmark, failOnRegression=True)
    assert (found["gate"]["passed"], [each["prompt"] for each in found["brokenTasks"]]) == (
        True,
        ["What is 0 + 1?", "What is 1 + 1?"],
    )
    models["new"] = lambda request: Reply(add_up(request), delay=2 * (int(add_up(request)) < 9))
    found = run(benchmark, failOnRegression=True, timeout=1)
    assert (found["comparisons"][0]["verdict"], found["gate"]["passed"]) == ("incomplete", False)


def test_which_value_meets_which(workspace, run):
    dataset = make_dataset(workspace, sums(8))
    alone, both = evaluate(dataset), evaluate(dataset, "right", "wrong")

    def met(baseline, *names):
        options = {"baselineRunId": str(baseline.id), "failOnRegression": True}
        found = run(make_benchmark(dataset, *names), **options)
        against = [each["baseline"] for each in found["comparisons"] if each["baselineRun"]]
        return [label.removeprefix("openai:") for label in against], found["gate"]["passed"]

    assert met(both, "wrong", "right") == (["wrong", "right"], True)
    assert met(both, "right", "gpt-4o-mini") == (["right", "wrong"], True)
    assert met(alone, "wrong") == (["right"], False)
    assert met(alone, "wrong", "gpt-4o-mini") == (["right", "right"], True)


def test_a_baseline_that_cannot_serve_is_refused_before_any_call(workspace, api, models):
    benchmark = make_benchmark(make_dataset(workspace))
    other = create_workspace(organization=workspace.organization, name="Other")
    unfinished = make_run(benchmark)
    baselines = {
        "nothing to regress from": None,
        "is unfinished": unfinished,
        "no such baseline": evaluate(make_dataset(other)),
        "shares no task": evaluate(make_dataset(workspace, [TaskContent("7 + 7?", "14")])),
    }
    for problem, baseline in baselines.items():
        options = {"failOnRegression": True, "baselineRunId": baseline and str(baseline.id)}
        assert problem in api.write(f"/benchmarks/{benchmark.id}/runs", options, 400)["error"]
    assert benchmark.runs.count() == 1
    api.write(f"/runs/{unfinished.id}/pin", status=400, method="PUT")


@pytest.mark.parametrize("column", ["mustPass", "Must pass", "must_pass"])
def test_the_mark_is_read_as_people_write_it(workspace, api, column):
    marks = ["true", "TRUE", "yes", "1", "must_pass", "false", "0", "no", "", "not true"]
    rows = "".join(f"Task {n},1,{mark}\n" for n, mark in enumerate(marks))
    made = api.import_file(f"prompt,expected,{column}\n{rows}")
    tasks = Dataset.objects.get(id=made["id"]).revisions.order_by("position")
    marked = [each for each in tasks if must_pass.is_marked(each.metadata)]
    assert list(tasks.filter(must_pass.MARKED)) == marked == list(tasks)[:5]


def test_a_task_that_must_pass_fails_the_gate_on_any_failure(workspace, api, run, models):
    tasks = sums(10)
    tasks[0] = tasks[0]._replace(metadata={"mustPass": True})
    benchmark = make_benchmark(make_dataset(workspace, tasks), "wrong", "right")
    models["right"] = lambda request: add_up(request, "is 5 " in request.prompt)
    assert run(benchmark)["gate"]["passed"]
    models["right"] = lambda r: Reply("No", 400) if "is 0 " in r.prompt else add_up(r)
    found = run(benchmark, runsPerTask=2)
    assert found["gate"]["reasons"] == ["openai:right did not pass 1 task that it must."]
    assert [each["number"] for each in found["brokenTasks"]] == [1]
    refusal = api.write(f"/benchmarks/{benchmark.id}/runs", {"stopWhenDecided": True}, 400)
    assert "mustPass" in refusal["error"]


def test_a_criterion_that_must_pass_follows_errors_and_regrades(workspace, api, run, models):
    tasks = sums(4)
    tasks[3] = tasks[3]._replace(criteria=[NUMBER | {"name": "Own", "mustPass": True}])
    dataset = make_dataset(workspace, tasks, [NUMBER, JUDGE | {"mustPass": True}])
    benchmark = make_benchmark(dataset, judge_model="openai:judge")
    models["right"] = wrong_below(3)
    assert run(benchmark)["gate"]["passed"]
    models["right"] = lambda r: Reply("No", 400) if "is 0 " in r.prompt else "0"
    models["judge"] = lambda request: "Hmm" if "is 1 " in request.prompt else verdict()
    found = run(benchmark)
    assert found["gate"]["reasons"] == [
        "openai:right must pass “Own”, “Polite”, and did not on 3 tasks."
    ]
    datasets.set_criteria(dataset=dataset, definitions=parse_definitions([NUMBER]))
    datasets.save_version(dataset=dataset, author=None)
    api.write(f"/runs/{found['id']}/regrade")
    finish(Run.objects.get(id=found["id"]))
    assert [each["number"] for each in api.get(f"/runs/{found['id']}/status")["brokenTasks"]] == [4]


def test_a_stopped_run_misses_its_gate(workspace, api, models):
    started = make_run(make_benchmark(make_dataset(workspace), threshold=0))
    assert api.get(f"/runs/{started.id}/status")["gate"] is None
    assert missed(api.write(f"/runs/{started.id}/stop", status=200)) == ["The run finished"]
