import time
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from apps.accounts.actors import actor_for
from apps.core.secrets import encrypt
from apps.engine import loop
from apps.engine.calls import Patience
from apps.engine.spending.teller import teller
from apps.feedback.models import Judgement
from apps.monitors import daily_cap, delivery, ledger, targeting, watching
from apps.monitors.models import Monitor, Result, Target
from apps.monitors.trial import try_monitor
from apps.monitors.worker import work_on
from apps.traces.bodies import details_of
from apps.traces.calls import spans_of
from apps.traces.labels import relabel
from apps.traces.models import Label, Turn
from apps.workflows.models import Workflow
from tests.support.factories import JUDGE, finish_turns
from tests.support.model_server import Reply, verdict
from tests.support.otlp import chat, span

pytestmark = pytest.mark.django_db(transaction=True)
LONG_AGO = timezone.now() - timedelta(days=30)


@pytest.fixture
def monitor(workspace, models):
    models["judge"] = lambda request: verdict("rude" not in request.prompt)
    made = Monitor.objects.create(
        workspace=workspace,
        name="Live",
        pass_mark=0.5,
        definitions=[JUDGE],
        judge_model="openai:judge",
    )
    made.targets.create(kind="traces", sample_percent=100)
    return made


def grade(monitor):
    finish_turns()
    loop.submit(work_on(monitor.id)).result(60)
    return {each.turn.trace_id.int: each.state for each in monitor.results.select_related("turn")}


def chats(numbers, answer="Hi", **about):
    return [each for n in numbers for each in chat(f"Question {n}", answer, trace=n, **about)]


def test_each_request_is_graded_once_however_its_spans_come(monitor, send, models):
    _, root = chat("Question", "rude", trace=2)
    rootless = root | {"parentSpanId": "00000000000000ff"}
    send(*chats([1]), rootless)
    assert grade(monitor) == {1: "passed", 2: "failed"}
    send(*chats([1]), span(9, parent=1), span(255, trace=2))
    assert grade(monitor) == {1: "passed", 2: "failed"}
    assert (len(models.requests), Judgement.objects.count()) == (2, 2)
    assert sorted(Label.objects.values_list("value", flat=True)) == ["fail", "pass"]


def test_a_request_with_no_text_costs_nothing_until_its_text_comes(monitor, send, models):
    send(span(1))
    assert (grade(monitor), models.requests) == ({1: "error"}, [])
    send(span(2, {"input.value": "Hello", "output.value": "Hi"}, parent=1))
    assert grade(monitor) == {1: "passed"}


def test_the_judge_sees_the_chat_and_its_own_trace_keeps_none_of_it(monitor, send, models):
    send(*chat("My first words", trace=1, session="s", at=1_790_000_000))
    send(*chat("My last words", trace=2, session="s", at=1_790_000_100))
    grade(monitor)
    assert any(
        "My first words" in e.prompt and "My last words" in e.prompt for e in models.requests
    )
    judged = spans_of(list(Turn.objects.filter(source="judge")))
    assert "words" not in str(details_of(s for each in judged.values() for s in each).values())
    assert (len(judged), len(grade(monitor))) == (2, 2)


@pytest.mark.parametrize(("pass_mark", "state"), [(0.75, "passed"), (0.76, "failed")])
def test_the_weighted_score_meets_the_pass_mark(monitor, send, models, pass_mark, state):
    models["harsh"] = verdict(False)
    monitor.definitions = [JUDGE | {"weight": 3}, JUDGE | {"name": "B", "model": "openai:harsh"}]
    monitor.pass_mark = pass_mark
    monitor.save()
    send(*chats([1]))
    assert (grade(monitor), monitor.results.get().score) == ({1: state}, 0.75)


def test_targets_pick_and_narrow(monitor, send, workspace):
    send(
        *chats([1]), *chats([2], agent_name="sales"), span(1, {"gen_ai.skill.name": "tax"}, trace=3)
    )
    send(*chats([4], tag_tags=["vip"]), resource={"deployment.environment.name": "staging"})
    send(*chats([5]))
    workflow, filed = Workflow.objects.create(workspace=workspace), Turn.objects.latest("trace_id")
    relabel([filed], "workflow", workflow.id, "Refunds", [(filed, "rule")])

    def picked(kind="traces", **fields):
        turns = targeting.watched(workspace.id, [Target(kind=kind, sample_percent=100, **fields)])
        return sorted(each.trace_id.int for each in turns)

    assert picked("agent", name="sales") == [2]
    assert picked("skill", name="tax") == [3]
    assert picked("workflow", workflow=workflow) == [5]
    assert picked(environment="staging") == picked(tag="vip") == [4]
    assert picked("agent", name="sales", tag="vip") == []


def test_a_sample_is_the_same_every_time_and_lies_within_a_larger_one(send, workspace):
    send(*chats(range(1, 801)))
    small, again, large = (
        set(targeting.watched(workspace.id, [Target(kind="traces", sample_percent=each)]))
        for each in (25, 25, 50)
    )
    assert (small == again, small < large, 165 < len(small) < 235) == (True, True, True)


def test_a_pause_leaves_requests_for_a_backfill(monitor, send, owner):
    Monitor.objects.update(is_paused=True)
    send(*chats([1, 2]))
    assert grade(monitor) == {}
    Monitor.objects.update(is_paused=False)
    assert (grade(monitor), targeting.backfill_size(monitor, LONG_AGO)) == ({}, 2)
    for _ in range(2):
        targeting.backfill(actor=actor_for(owner), monitor=monitor, since=LONG_AGO)
    assert grade(monitor) == {1: "passed", 2: "passed"}
    assert targeting.backfill_size(monitor, LONG_AGO) == 0


def test_a_wrong_key_loses_no_request(monitor, send, models):
    working, models["judge"] = models.programs["judge"], Reply("Incorrect API key", 401)
    send(*chats([1]))
    assert grade(monitor) == {1: "waiting"}
    assert "Incorrect API key" in Monitor.objects.get().problem
    models["judge"] = working
    Monitor.objects.update(retry_at=LONG_AGO)
    assert (grade(monitor), Monitor.objects.get().problem) == ({1: "passed"}, "")


def test_a_daily_cap_holds_and_shows_what_it_skipped(monitor, send, models, workspace):
    workspace.organization.prices.create(model="judge", input=0, output=1)
    models["judge"] = Reply(
        verdict(), usage={"prompt_tokens": 9, "completion_tokens": 2000, "total_tokens": 2009}
    )
    monitor.daily_cap = Decimal("0.02")
    monitor.save()
    send(*chats(range(1, 31)))
    states = list(grade(monitor).values())
    assert (states.count("passed"), states.count("skipped"), len(models.requests)) == (8, 22, 8)
    assert daily_cap.spent_today(monitor) == Decimal("0.016")


def test_a_trial_gives_verdicts_and_the_daily_cost(monitor, send, workspace):
    workspace.organization.prices.create(model="judge", input=10, output=0)
    send(*chats(range(1, 21), "rude"))
    trial = try_monitor(
        workspace=workspace,
        criteria=watching.criteria_of(monitor),
        judge_model="openai:judge",
        pass_mark=0.5,
        targets=list(monitor.targets.all()),
    )
    assert [row.passed for row in trial.rows] == [False] * 5
    assert (trial.cost_a_day, Result.objects.count()) == (Decimal("0.02"), 0)


@pytest.fixture
def slip(monitor, send):
    """Sends that many chats, grades them and looks for a change."""
    sent = []

    def arrive(count, answer, **about):
        numbers = range(len(sent) + 1, len(sent) + count + 1)
        sent.extend(numbers)
        send(*chats(numbers, answer, **about))
        grade(monitor)
        watching.watch_all()
        delivery.deliver_due()
        return list(monitor.alerts.order_by("created_at").values_list("kind", flat=True))

    assert arrive(310, "Hi") == []
    return arrive


def test_new_requests_are_taken_in_the_order_that_they_came(monitor, send):
    for trace in (2, 3, 1):
        send(*chat(trace=trace, at=time.time() - 60 + trace))
    finish_turns()
    assert [each.turn.trace_id.int for each in monitor.results.order_by("id")] == [1, 2, 3]


def test_a_fall_and_its_recovery_each_send_one_alert(slip, models, settings, mailoutbox):
    settings.SENDS_EMAIL, models[""] = True, Reply(body="ok")
    hook = encrypt(f"{models.url}/hook")
    Monitor.objects.update(name="<!channel>", encrypted_webhook=hook, emails=["team@example.com"])
    assert slip(30, "rude", session="one angry chat") == []
    assert slip(10, "rude") == slip(10, "rude") == ["fell"]
    assert slip(230, "Hi") == ["fell", "recovered"]
    fell, recovered = (each.body["text"] for each in models.asked(""))
    assert fell.startswith("&lt;!channel&gt;: the pass rate fell to 0.0%")
    assert ("recovered" in recovered, len(mailoutbox)) == (True, 2)


def test_a_webhook_that_is_down_gets_the_alert_later(slip, monitor, models, owner):
    models[""] = Reply("Down", 503)
    Monitor.objects.update(encrypted_webhook=encrypt(f"{models.url}/hook"))
    slip(10, "rude")
    assert monitor.alerts.get().problem == "The webhook answered 503."
    models[""] = Reply(body="ok")
    monitor.alerts.update(retry_at=LONG_AGO)
    slip(1, "rude")
    assert (monitor.alerts.get().undelivered, len(models.asked(""))) == ([], 2)
    watching.accept_rate(actor=actor_for(owner), monitor=monitor)
    assert slip(10, "rude") == ["fell", "closed"]


def test_a_verdict_is_paid_for_once_whatever_befalls_the_next(monitor, send, models, owner):
    Monitor.objects.update(definitions=[JUDGE, JUDGE | {"name": "B", "model": "openai:second"}])
    send(*chats([1]))
    for reply, state in (
        (Reply("Bad key", 401), "waiting"),
        ("Hmm", "error"),
        (verdict(), "passed"),
    ):
        models["second"] = reply
        Monitor.objects.update(retry_at=None)
        targeting.backfill(actor=actor_for(owner), monitor=monitor, since=LONG_AGO)
        assert grade(monitor) == {1: state}
    assert (len(models.asked("judge")), Judgement.objects.count()) == (1, 2)


def test_an_answer_that_comes_late_is_the_one_graded(monitor, send):
    send(span(1, {"input.value": "Hello"}))
    assert grade(monitor) == {1: "passed"}
    send(span(2, {"output.value": "rude", "openinference.span.kind": "LLM"}, parent=1))
    assert (grade(monitor), Judgement.objects.get().passed) == ({1: "failed"}, False)


def test_requests_that_met_an_outage_are_graded_once_the_judge_is_back(
    monitor, send, models, monkeypatch
):
    monkeypatch.setattr(ledger, "PATIENCE", Patience(tries=1))
    models["judge"] = Reply("Down", 503)
    send(*chats([1]))
    assert grade(monitor) == {1: "error"}
    Result.objects.update(graded_at=LONG_AGO)
    models["judge"] = verdict()
    send(*chats([2]))
    assert grade(monitor) == {1: "passed", 2: "passed"}


def test_a_workflow_target_takes_the_turns_before_the_one_that_filed_the_chat(monitor, send):
    workflow = Workflow.objects.create(workspace=monitor.workspace)
    monitor.targets.update(kind="workflow", workflow=workflow)
    send(*chats([1, 2], session="s", at=time.time() + 1))
    assert grade(monitor) == {}
    last = Turn.objects.latest("trace_id")
    relabel([last], "workflow", workflow.id, "Billing", [(last, "rule")])
    targeting.queue_filed(monitor.workspace_id, [last.id], [])
    assert grade(monitor) == {2: "passed"}
    targeting.queue_filed(monitor.workspace_id, [last.id], [last.session_id])
    assert grade(monitor) == {1: "passed", 2: "passed"}


def test_a_result_follows_its_turn_to_the_session_that_a_late_span_names(monitor, send):
    call, root = chat(session="late")
    send(call)
    grade(monitor)
    before = monitor.results.get().session_id
    send(root)
    grade(monitor)
    assert before != (result := monitor.results.get()).session_id == result.turn.session_id


def test_a_cap_that_is_lifted_and_set_again_counts_nothing_twice(monitor, send, workspace):
    workspace.organization.prices.create(model="judge", input=10, output=0)
    for number, cap in enumerate((1, None, 1), 1):
        Monitor.objects.update(daily_cap=cap)
        send(*chats([number]))
        grade(monitor)
        loop.submit(teller.written()).result()
    assert daily_cap.spent_today(monitor) == Decimal("0.003")
