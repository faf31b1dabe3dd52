import asyncio
import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.agents.specs import Endpoint
from apps.core.secrets import encrypt
from apps.datasets.content import TaskContent
from apps.engine.agents.endpoint_format import UnreadableError, fill, read_reply
from apps.runs.costs import count_late_spans
from apps.runs.execution import exported_spans
from apps.traces.models import Session
from apps.traces.spans import Span
from apps.traces.store import store_spans
from tests.support import factories, team_servers
from tests.support.agents import run_agents, stored
from tests.support.factories import make_agent, make_dataset
from tests.support.model_server import Reply

pytestmark = pytest.mark.django_db(transaction=True)
SECRET = "Bearer a-secret-of-the-team"
CALLED = {"name": "Looks", "kind": "exact_match", "match": "tool_called", "tool": "lookup"}
BROKEN_OFF = '{"choices": [{"delta": {"content": ""}, "finish_reason": "error"}]}'
EVENTS = {"Content-Type": "text/event-stream"}


@pytest.fixture
def endpoint(workspace, models):
    def make(model="own", **settings):
        url = f"{models.url}/agent"
        agent = make_agent(
            workspace, model, model, kind="endpoint", endpoint={"url": url, **settings}
        )
        agent.encrypted_headers = {url: encrypt(json.dumps({"Authorization": SECRET}))}
        agent.save()
        return agent

    return make


def events(*pieces):
    chunks = (json.dumps({"choices": [{"delta": {"content": each}}]}) for each in pieces)
    return "".join(
        f"event: ping\ndata: hi\n\n: ok\r\ndata: {each}\r\n\r\n" for each in (*chunks, "[DONE]")
    )


def test_it_gets_the_conversation_and_files_but_nothing_hidden(workspace, models, endpoint):
    task = TaskContent(
        'Say "{{files}}"',
        "MARKER",
        earlier_messages=[
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": "Yes?"},
        ],
        metadata={"note": "MARKER"},
        input_files=[stored(workspace, "a.csv", b"x")],
    )
    models["own"] = Reply(body={"out": [{"text": f"You sent {SECRET}"}]})
    template = {"model": "own", "q": "Q: {{prompt}}", "all": "{{messages}}", "files": "{{files}}"}
    template |= {"id": "{{conversation_id}}", "leak": "{{golden}} {{metadata}}"}
    agent = endpoint(request_template=template, answer_path="out[0].text")

    run = run_agents(make_dataset(workspace, [task], [factories.NUMBER]), agent, runs_per_task=2)

    first, second = models.requests
    assert first.body["q"] == 'Q: Say "{{files}}"'
    assert [each["role"] for each in first.body["all"]] == ["user", "assistant", "user"]
    assert first.body["files"] == [{"name": "a.csv", "media_type": "text/csv", "base64": "eA=="}]
    assert first.body["id"] != second.body["id"]
    assert first.headers["authorization"] == SECRET
    assert "MARKER" not in str(first)
    assert {each.answer for each in run.attempts.all()} == {"You sent [secret]"}
    assert "a-secret" not in json.dumps(run.axis_values)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply("2", delay=5), "had not finished its reply after 1 s"),
        (Reply(body="<html>Bad gateway"), "not JSON: <html>Bad gateway"),
        (Reply(body={"answer": "2"}), "nothing at choices.0.message.content"),
        (Reply(body='data: {"error": "Out of luck"}\n\n', headers=EVENTS), "Out of luck"),
        (Reply(body=events("1").replace("[DONE]", BROKEN_OFF), headers=EVENTS), "sent an error"),
        (Reply(body="x" * (17 << 20), headers=EVENTS), "over the limit of 16 MiB"),
        (Reply(f"Broke on {SECRET}", status=500), "answered 500"),
        (Reply(hangs_up=True), "The reply broke off: Server disconnected"),
    ],
    ids=["hangs", "html", "other shape", "error event", "broken off", "flood", "500", "hangs up"],
)
def test_a_bad_reply_is_an_agent_error_with_its_cause(workspace, models, endpoint, reply, cause):
    models["own"] = reply
    dataset = make_dataset(workspace, factories.sums(1))
    attempt = run_agents(dataset, endpoint(), timeout=1).attempts.get()
    assert (attempt.outcome, len(models.requests)) == ("agent_error", 1)
    assert cause in attempt.error
    assert "a-secret" not in attempt.error


def test_a_refused_key_fails_the_run(workspace, models, endpoint):
    models["own"] = Reply("Who are you?", status=401)
    run = run_agents(make_dataset(workspace), endpoint())
    assert run.status == "FAILED"
    assert "Who are you?" in run.error


def test_a_stream_is_joined_and_reported_usage_is_priced(workspace, models, endpoint):
    models["own"] = Reply(body=events("1", None, ".0"), headers=EVENTS)
    dataset = make_dataset(workspace, factories.sums(1), [factories.NUMBER])
    run = run_agents(dataset, endpoint(stream=True), endpoint("gpt-4o-mini"))
    count_late_spans()
    streamed, priced = run.attempts.order_by("cell_number")
    assert (streamed.answer, streamed.outcome, streamed.cost) == ("1.0", "passed", None)
    assert priced.cost == Session.objects.get(id=priced.session_id).cost == Decimal("0.000021")


def test_a_refusal_is_an_answer_and_reasoning_is_priced_at_its_tier(workspace, models, endpoint):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 2000}
    refusal = {"choices": [{"message": {"content": None, "refusal": "I cannot."}}]}
    models["gpt-5"] = Reply(usage=usage, extra=refusal | {"service_tier": "flex"})
    run = run_agents(make_dataset(workspace, factories.sums(1)), endpoint("gpt-5"))
    attempt = run.attempts.get()
    assert (attempt.answer, attempt.cost) == ("I cannot.", Decimal("0.005625"))


def test_spans_that_never_come_are_a_judge_error(workspace, models, endpoint, monkeypatch):
    monkeypatch.setattr(exported_spans, "SHORTEST_WAIT", 0)
    monkeypatch.setattr(exported_spans, "LONGEST_WAIT", 0.5)
    models["own"] = "1"
    dataset = make_dataset(workspace, factories.sums(1), [factories.NUMBER, CALLED])
    attempt = run_agents(dataset, endpoint()).attempts.get()
    assert attempt.outcome == "judge_error"
    assert "none arrived" in attempt.grades.get(passed=None).reason


def read(kind, chunks):
    async def arriving():
        for chunk in chunks:
            yield chunk

    return asyncio.run(read_reply(Endpoint(url=""), kind, arriving()))


@given(st.lists(st.text(), min_size=1), st.integers(1, 40))
def test_a_stream_reads_the_same_however_it_is_cut(pieces, size):
    sent = events(*pieces).encode()
    chunks = [sent[at : at + size] for at in range(0, len(sent), size)]
    assert read("text/event-stream", chunks).text == "".join(pieces)


@given(st.binary(), st.sampled_from(["text/event-stream", "application/x-ndjson", ""]))
def test_rubbish_is_refused_in_words(content, kind):
    with pytest.raises(UnreadableError):
        read(kind, [content])


@given(st.text())
def test_a_tasks_text_stays_text_in_a_template(text):
    filled = fill({"a": ["{{prompt}}", "<{{ prompt }}>"]}, {"prompt": text, "files": "other"})
    assert filled == {"a": [text, f"<{text}>"]}


def test_no_cookie_or_secret_outlives_a_reply(workspace, models, endpoint):
    calls = [("lookup", json.dumps({"auth": SECRET}))]
    models["own"] = Reply("1", headers={"Set-Cookie": "session=1"}, tool_calls=calls)
    run = run_agents(make_dataset(workspace, criteria=[CALLED]), endpoint(), concurrency=1)
    assert [each.headers.get("cookie") for each in models.requests] == [None] * 3
    assert run.attempts.first().tool_calls[0]["arguments"] == {"auth": "[secret]"}


def test_a_stream_without_end_stops_at_the_timeout(workspace, models):
    with team_servers.running("endless") as url:
        agent = make_agent(workspace, kind="endpoint", endpoint={"url": url, "stream": True})
        run = run_agents(make_dataset(workspace, factories.sums(1)), agent, timeout=1)
    assert run.attempts.get().error == "The endpoint had not finished its reply after 1 s."


def test_spans_that_come_after_the_end_count_toward_the_cost(workspace, models, endpoint):
    models["own"] = Reply("1", usage={})
    run = run_agents(make_dataset(workspace, factories.sums(1), [factories.NUMBER]), endpoint())
    attempt, at = run.attempts.get(), run.finished_at
    late = Span(attempt.trace_id, 1, "chat", "model", at, at, cost=2, detail={"attributes": {}})
    store_spans(workspace.id, [late])
    count_late_spans()
    run.refresh_from_db()
    assert (attempt.cost, run.summary["costUsd"]) == (None, 2)
    assert Session.objects.get().source == "run"


def test_its_own_time_limit_holds_under_a_longer_timeout(workspace, models, endpoint):
    models["own"], agent = Reply("1", delay=5), endpoint()
    agent.setup["max_seconds"] = 1
    agent.save()
    attempt = run_agents(make_dataset(workspace, factories.sums(1)), agent).attempts.get()
    assert attempt.error == "The endpoint had not finished its reply after 1 s."
