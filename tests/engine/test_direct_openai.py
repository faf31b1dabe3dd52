import pytest
from openai import AsyncOpenAI
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.tools import ToolDefinition

from apps.engine import loop
from apps.engine.chat_completions import ChatModel
from apps.engine.direct_openai import DirectOpenAI
from apps.engine.transport import http_client
from tests.support.model_server import Reply

OF_THE_CONNECTION = {"content-length", "connection", "accept-encoding"}
OF_RETRIES = {"x-stainless-retry-count", "x-stainless-read-timeout"}


def outcome(kind, address):
    sdk = kind(base_url=address, api_key="sk-k", max_retries=0, http_client=http_client(address))
    asking = model_request(
        ChatModel("any", OpenAIProvider(openai_client=sdk), "openai"),
        [ModelRequest.user_text_prompt("Wie viel ist 1 + 2? \u2028 😀", instructions="Be brief.")],
        model_settings={"max_tokens": 9},
        model_request_parameters=ModelRequestParameters(
            function_tools=[ToolDefinition(name="add")]
        ),
    )
    try:
        reply = loop.submit(asking).result()
    except Exception as error:
        return type(error), getattr(error, "status_code", 0), getattr(error, "retry_after", None)
    return reply.parts, reply.usage, reply.finish_reason


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Drei 😀", tool_calls=[("add", '{"a": 1}')]),
        Reply("Slow down", 429, {"Retry-After": "7"}),
        Reply("Wrong key", 401),
        Reply(status=502, body="<html>Bad gateway</html>"),
        Reply(status=307, headers={"Location": "/elsewhere"}),
        Reply(body={"error": {"code": 429, "message": "Upstream is busy"}}),
        Reply(hangs_up=True),
    ],
)
def test_it_sends_and_reads_what_the_sdk_does(models, reply):
    models["any"] = reply
    theirs, ours = (outcome(kind, f"{models.url}/v1") for kind in (AsyncOpenAI, DirectOpenAI))
    assert ours == theirs
    sent = [
        (
            each.path,
            each.body,
            {k: v for k, v in each.headers.items() if k not in OF_THE_CONNECTION | OF_RETRIES},
        )
        for each in models.requests
    ]
    assert sent == [sent[0]] * 2


def test_it_goes_through_the_environments_proxy(models, monkeypatch):
    monkeypatch.setenv("http_proxy", models.url.replace("//", "//user:secret@"))
    monkeypatch.setenv("no_proxy", "")
    models["any"] = Reply("3")
    assert outcome(DirectOpenAI, "http://provider.invalid/v1")[0][0].content == "3"
    (asked,) = models.requests
    assert asked.headers["host"] == "provider.invalid"
    assert asked.headers["proxy-authorization"] == "Basic dXNlcjpzZWNyZXQ="
