import itertools
import json
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.engine.calls import Patience
from apps.runs.execution import worker
from apps.runs.services import stop_run
from apps.traces.models import Session
from tests.support import factories
from tests.support.factories import JUDGE, NUMBER, evaluate, make_dataset, sums
from tests.support.live import wait_for
from tests.support.model_server import Reply, add_up, verdict

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("models")]
COUNTS = ("passed", "failed", "agentErrors", "judgeErrors", "notRun")


@pytest.fixture
def short_backoff(monkeypatch):
    monkeypatch.setattr(worker, "Patience", lambda timeout: Patience(timeout, first_delay=0.001))


def status(api, run):
    return api.get(f"/runs/{run.id}/status")


def counts(value):
    return tuple(value[name] for name in COUNTS)


def test_two_models_with_three_repeats_make_six_cells(api, workspace, models):
    run = evaluate(make_dataset(workspace, sums(8)), "wrong", "right", runs_per_task=3)
    result = status(api, run)
    assert [(cell["label"], cell["repeat"], cell["passed"]) for cell in result["cells"]] == [
        *(("openai:wrong", repeat, 0) for repeat in (1, 2, 3)),
        *(("openai:right", repeat, 8) for repeat in (1, 2, 3)),
    ]
    (comparison,) = result["comparisons"]
    assert (comparison["verdict"], comparison["pValue"]) == ("better", pytest.approx(2 / 2**8))
    assert result["values"][1]["passHatK"] == [1, 1, 1]
    assert len(models.requests) == len(api.walk(f"/runs/{run.id}/tasks", limit=20)) == 48


def test_agent_errors_count_as_failures_and_are_shown(api, workspace, models):
    def mixed(request):
        task = int(add_up(request))
        return add_up(request, task > 80) if task <= 90 else Reply("Too long.", 400)

    models["mixed"] = mixed
    (value,) = status(api, evaluate(make_dataset(workspace, sums(100)), "mixed"))["values"]
    assert (counts(value), value["passRate"], value["score"]) == ((80, 10, 10, 0, 0), 0.8, 0.8)


def test_each_attempt_keeps_its_calls_and_cost_as_a_trace(api, workspace):
    dataset = make_dataset(workspace, criteria=[NUMBER, JUDGE])
    run = evaluate(dataset, "gpt-4o-mini", judge_model="openai:judge")
    each = (100 * Decimal("0.15") + 10 * Decimal("0.6")) / 1_000_000
    for attempt in api.walk(f"/runs/{run.id}/tasks"):
        session = Session.objects.get(id=attempt["sessionId"])
        assert (session.source, session.input_tokens, session.cost) == ("run", 100, each)
        assert Session.objects.get(id=attempt["grades"][1]["sessionId"]).source == "judge"
    result = status(api, run)
    assert (result["costUsd"], result["unpricedCalls"]) == (float(3 * each), 3)


def test_a_reply_with_no_usage_has_an_unknown_cost(api, workspace, models):
    models["gpt-4o-mini"] = Reply("1", usage={})
    assert status(api, evaluate(make_dataset(workspace), "gpt-4o-mini"))["costUsd"] is None


def test_the_agent_gets_its_context_and_nothing_that_grades_it(workspace, models):
    task = TaskContent("Hi", "MARKER", context={"guideline": "Be brief."}, metadata={"a": "MARKER"})
    evaluate(make_dataset(workspace, [task], [JUDGE]), "right", judge_model="openai:judge")
    sent = json.dumps(models.asked("right")[0].body)
    assert "Be brief." in sent
    assert "MARKER" not in sent
    assert "MARKER" in models.asked("judge")[0].prompt


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Incorrect API key provided.", 401),
        Reply("The model does not exist.", 404),
        Reply("", 429, body={"error": {"message": "Out of quota.", "code": "insufficient_quota"}}),
    ],
)
@pytest.mark.parametrize("broken", ["right", "judge"])
def test_a_wrong_key_model_or_quota_fails_the_run_early(api, workspace, models, reply, broken):
    models[broken] = reply
    run = evaluate(make_dataset(workspace, sums(60)), judge_model="openai:judge", concurrency=4)
    result = status(api, run)
    assert result["status"] == "FAILED"
    assert (reply.text or "Out of quota.") in result["error"]
    assert result["values"][0]["passRate"] is None
    assert len(models.asked(broken)) <= 4


@pytest.mark.parametrize("reply", ["Looks fine to me.", Reply("Down.", 500)])
def test_a_judge_that_gives_no_verdict_is_a_judge_error(
    api, workspace, models, reply, short_backoff
):
    models["judge"] = lambda request: reply if "0 + 1" in request.prompt else verdict()
    run = evaluate(make_dataset(workspace, criteria=[JUDGE]), judge_model="openai:judge")
    (value,) = status(api, run)["values"]
    assert (counts(value), value["passRate"]) == ((2, 0, 0, 1, 0), 1)


def test_retry_after_is_honoured(api, workspace, models):
    replies = iter([Reply("Slow down.", 429, {"Retry-After": "1"}), "1"])
    models["busy"] = lambda _: next(replies)
    assert (
        status(api, evaluate(make_dataset(workspace, sums(1)), "busy"))["values"][0]["passed"] == 1
    )
    first, second = models.requests
    assert second.at - first.at >= 1


def test_endless_refusals_stop_at_a_cap_and_say_why(api, workspace, models, short_backoff):
    models["busy"] = Reply("Slow down.", 429)
    result = status(api, evaluate(make_dataset(workspace, sums(1)), "busy"))
    assert "Slow down. (gave up after 6 tries)" in result["error"]
    assert len(models.requests) == 6


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Reply("1", delay=30), "no reply within 1 s"), (Reply(body="<html>"), "failed")],
)
def test_a_late_or_malformed_reply_is_an_agent_error(api, workspace, models, reply, cause):
    models["odd"] = lambda request: reply if add_up(request) == "1" else add_up(request)
    run = evaluate(make_dataset(workspace), "odd", timeout=1)
    (attempt,) = api.walk(f"/runs/{run.id}/tasks", outcome="agent_error")
    assert cause in attempt["error"]


def test_an_empty_or_unstorable_answer_is_graded(api, workspace, models):
    answers = itertools.cycle(["", "a\x00b"])
    models["odd"] = lambda _: next(answers)
    attempts = api.walk(f"/runs/{evaluate(make_dataset(workspace), 'odd').id}/tasks")
    assert {(each["answer"], each["outcome"]) for each in attempts} == {
        ("", "failed"),
        ("a\ufffdb", "failed"),
    }


def test_stop_keeps_a_fair_sample_within_the_concurrency(api, workspace, models):
    models["a"] = models["b"] = lambda request: Reply(add_up(request), delay=0.05)
    benchmark = factories.make_benchmark(make_dataset(workspace, sums(200)), "a", "b")
    run = factories.make_run(benchmark, concurrency=4)
    work = factories.begin_work(run)
    wait_for(lambda: len(models.requests) > 20)
    stop_run(run=run)
    work.result(timeout=30)
    result = status(api, run)
    assert (result["status"], result["stopReason"], models.most_in_flight) == ("STOPPED", "user", 4)
    first, second = (value["passed"] for value in result["values"])
    assert first + second == len(models.requests) < 400
    assert abs(first - second) <= 1
    assert [int(add_up(each)) for each in models.asked("a")][:5] != [1, 2, 3, 4, 5]


def test_a_run_keeps_the_version_it_started_with(api, workspace):
    dataset = make_dataset(workspace, criteria=[NUMBER])
    run = factories.make_run(factories.make_benchmark(dataset))
    task = dataset.revisions.earliest("id")
    datasets.edit_task(task=task, content=TaskContent("Changed", "0"), seen_revision=task.id)
    datasets.set_criteria(dataset=dataset, definitions=[])
    datasets.save_version(dataset=dataset, author=None)
    first = api.walk(f"/runs/{factories.finish(run).id}/tasks")[0]
    assert (first["prompt"], first["grades"][0]["name"]) == (task.prompt, NUMBER["name"])


def test_an_evaluation_runs_several_datasets_each_by_its_own_criteria(api, workspace):
    own = {"name": "Has a 9", "kind": "exact_match", "match": "contains", "text": "9"}
    first = make_dataset(workspace, sums(2), [NUMBER])
    second = make_dataset(workspace, [TaskContent("1 + 1", "2", criteria=[own]), *sums(1)])
    body = {
        "name": "Both",
        "datasetIds": [str(first.id), str(second.id)],
        "models": ["openai:right"],
    }
    started = api.write(f"/benchmarks/{api.write('/benchmarks', body)['id']}/runs")
    factories.finish(first.links.get().benchmark.runs.get())
    attempts = api.walk(f"/runs/{started['id']}/tasks")
    assert [(each["grades"][0]["name"], each["outcome"]) for each in attempts] == [
        ("Right number", "passed"),
        ("Right number", "passed"),
        ("Has a 9", "failed"),
        ("Equals the expected answer", "passed"),
    ]


def test_a_task_with_nothing_to_grade_it_by_is_named(workspace):
    with pytest.raises(ValidationError, match="“Tell a joke” has no expected answer"):
        evaluate(make_dataset(workspace, [TaskContent("Tell a joke")]))
