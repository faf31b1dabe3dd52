"""An MCP server's faults are not the model's. The stand-in server plays both."""

import json

import pytest

from tests.support.agents import calling, run_agents, script
from tests.support.factories import make_agent, make_dataset, sums
from tests.support.model_server import Reply

pytestmark = pytest.mark.django_db(transaction=True)
EVENTS = {"Content-Type": "text/event-stream"}


def result(*texts, **more):
    return {"result": {"content": [{"type": "text", "text": each} for each in texts], **more}}


@pytest.fixture
def attempt_with(workspace, models):
    """One attempt, whose answer is the end of what the tool gave."""
    agent = make_agent(workspace, model="openai:user", mcp_servers=[f"{models.url}/mcp"])
    dataset = make_dataset(workspace, sums(1))
    models["user"] = script(calling("find"), lambda results: results[0][-60:])
    opened = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    opened["serverInfo"] = {"name": "orders", "version": "1"}

    def attempt(called, **schema):
        tools = [{"name": "find", "inputSchema": {"type": "object", **schema}}]
        replies = {"initialize": {"result": opened}, "tools/list": {"result": {"tools": tools}}}

        def serve(request):
            if "id" not in request.body:
                return Reply(status=202, body="")
            unknown = {"error": {"code": -32601, "message": "No such method."}}
            reply = (replies | {"tools/call": called}).get(request.body["method"], unknown)
            if isinstance(reply, Reply):
                return reply
            sent = json.dumps({"jsonrpc": "2.0", "id": request.body["id"], **reply})
            return Reply(body=f"data: {sent}\n\n", headers=EVENTS | {"Mcp-Session-Id": "1"})

        models[""] = serve
        return run_agents(dataset, agent).attempts.get()

    return attempt


def test_a_server_that_fails_during_a_call_is_an_outage_or_a_wrong_setup(attempt_with):
    for reply in (Reply(status=429), Reply(status=404), Reply(body="", headers=EVENTS)):
        attempt = attempt_with(reply)
        assert (attempt.outcome, attempt.is_outage) == ("agent_error", True)
        assert "The MCP server at" in attempt.error
    attempt = attempt_with(Reply(status=401))
    assert (attempt.outcome, attempt.run.status) == ("not_run", "FAILED")
    assert "answered 401" in attempt.run.error


def test_the_model_gets_the_whole_result_once(attempt_with):
    for called, ending in (
        ({"error": {"code": -32000, "message": "No such order."}}, "No such order."),
        (result("Found 1", structuredContent={"id": 1}), 'Found 1\n{"id": 1}'),
        (result('{"id":1,"n":2}', structuredContent={"id": 1, "n": 2}), '{"id":1,"n":2}'),
        (result("a", "2", structuredContent={"result": ["a", 2]}), "a\n2"),
        (result("x" * (2 << 20)), "x" * 32 + "\n[Cut at 50,000 characters.]"),
    ):
        assert attempt_with(called).answer == ending


def test_the_model_sees_the_arguments_in_a_schemas_branches(attempt_with, models):
    text, number = {"type": "string"}, {"type": "integer"}
    attempt_with(
        result("OK"),
        allOf=[{"$ref": "#/$defs/Shop"}],
        oneOf=[{"properties": {"id": each}, "required": ["id"]} for each in (text, number)],
        **{"$defs": {"Shop": {"properties": {"shop": text}, "required": ["shop"]}}},
    )
    seen = models.asked("user")[0].body["tools"][0]["function"]["parameters"]
    assert seen["properties"] == {"shop": text, "id": {"anyOf": [text, number]}}
    assert (seen["required"], "oneOf" in seen) == (["shop"], False)
