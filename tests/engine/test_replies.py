"""What providers really send, and what each reply must cost and count as."""

import asyncio
from decimal import Decimal

import pytest

from apps.agents.prices import PriceBook
from apps.agents.providers import Model, ProviderConfig
from apps.engine import loop
from apps.engine.calls import Patience, call_model
from apps.engine.failures import CallError, Cause
from apps.engine.prompts import Prompt
from apps.engine.recording import Recording
from apps.engine.spending.budgets import Payer, balances, open_budget
from apps.engine.spending.teller import teller
from tests.support.live import free_port
from tests.support.model_server import Reply

pytestmark = pytest.mark.django_db(transaction=True)
KINDS = ("openai", "anthropic", "gemini", "bedrock", "azure")
HELLO = Prompt([{"role": "user", "content": "Hello"}])


def counts(output=100, total=None, **more):
    usage = {"prompt_tokens": 1000, "completion_tokens": output}
    return usage | {"total_tokens": total or 1000 + output, **more}


def choice(ending="stop", error=None, **message):
    only = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": ending}
    return {"choices": [only | {"error": error}]}


def failing(status, **error):
    return Reply(status=status, body={"error": {"message": "No.", **error}})


@pytest.fixture
def caller(workspace, models):
    class Caller:
        recording = Recording(Payer(workspace.id, PriceBook({})), "test")

        def cap(self):
            open_budget("cap", workspace.id, name="Cap", limit=Decimal(9), spent=Decimal)
            workspace.organization.prices.create(model="m", input=1, output=1)
            workspace.organization.prices.create(model="mistral-m", input=1, output=1)
            self.recording = Recording(Payer.of(workspace, "cap"), "test")

        def __call__(self, provider, reply, name="m", url=models.url, at_once=1):
            models[name], kind = reply, provider if provider in KINDS else "compatible"
            config = ProviderConfig(provider, kind, url, models.KEY, "us-east-1", "2024-10-21")
            asked = Model(config, name), HELLO, self.recording, Patience(tries=2, first_delay=0)

            async def call():
                try:
                    return await asyncio.gather(*(call_model(*asked) for _ in range(at_once)))
                finally:
                    if self.recording.payer.budgets:
                        await teller.written()

            return loop.submit(call()).result(30)[0]

    return Caller()


def test_a_reply_that_is_no_answer_is_blamed_on_the_right_party(caller, models):
    upstream = choice("error", {"message": "Upstream died."}, content="Half")
    blocked = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
    model_error = {"x-amzn-errortype": "ModelErrorException"}
    for provider, reply, cause, words in (
        ("openrouter", Reply(extra=upstream), Cause.OUTAGE, "Upstream died."),
        ("deepseek", Reply(ending="insufficient_system_resource"), Cause.OUTAGE, "insufficient"),
        ("openrouter", failing(200, code=429), Cause.OUTAGE, "answered 429: No."),
        ("openrouter", failing(200, code=402), Cause.SETUP, "answered 402"),
        ("bedrock", Reply("Try again.", 424, model_error), Cause.OUTAGE, "Try again."),
        ("openai", Reply(body={"choices": "none"}), Cause.LOST, "failed"),
        ("gemini", Reply(ending="MALFORMED_FUNCTION_CALL"), Cause.REFUSED, "MALFORMED"),
        ("gemini", Reply(body=blocked), Cause.REFUSED, "PROHIBITED_CONTENT"),
        ("anthropic", Reply(ending="refusal"), Cause.REFUSED, "no answer: refusal"),
        ("bedrock", Reply("With on-demand throughput isn’t supported.", 400), Cause.SETUP, "400"),
        ("gemini", Reply("User location is not supported.", 400), Cause.SETUP, "location"),
        ("openrouter", Reply("x/y is not a valid model ID", 400), Cause.SETUP, "x/y"),
        ("moonshot", failing(429, type="exceeded_current_quota_error"), Cause.SETUP, "429"),
        ("zai", failing(429, code="1113"), Cause.SETUP, "429"),
        ("zai", failing(429, code="1302"), Cause.OUTAGE, "429"),
    ):
        models.reset()
        with pytest.raises(CallError, match=words) as failure:
            caller(provider, reply)
        tries = 2 if cause is Cause.OUTAGE else 1
        assert (failure.value.cause, len(models.requests)) == (cause, tries), words


def test_what_a_model_really_said_is_its_answer(caller):
    assert caller("openai", Reply(extra=choice(refusal="I cannot."))).text == "I cannot."
    assert caller("anthropic", Reply("I will not.", ending="refusal")).text == "I will not."
    assert caller("openai", Reply("It is", ending="length", usage=counts(4096))).text == "It is"
    assert caller("openai", Reply(ending="length")).text == ""


def test_only_a_reply_cut_at_the_caps_limit_is_lost(caller):
    caller.cap()
    assert caller("openai", Reply("It is", ending="length")).text == "It is"
    thoughts = {"promptTokenCount": 9, "thoughtsTokenCount": 4093}
    for provider, ending, usage in (
        ("openai", "length", counts(4096) | {"prompt_tokens": 9, "total_tokens": 4105}),
        ("anthropic", "max_tokens", {"input_tokens": 9, "output_tokens": 4096}),
        ("gemini", "MAX_TOKENS", thoughts),
        ("bedrock", "max_tokens", {"inputTokens": 9, "outputTokens": 4096, "totalTokens": 4105}),
    ):
        with pytest.raises(CallError, match="cut off at 4,096 output tokens") as failure:
            caller(provider, Reply("It is", ending=ending, usage=usage))
        assert failure.value.cause is Cause.LOST
        assert caller.recording.spans[-1].cost > Decimal("0.004")


def test_each_host_gets_the_caps_limit_in_the_field_that_it_reads(caller, models):
    caller.cap()
    for provider, name, field in (
        *((each, "m", "max_tokens") for each in ("deepseek", "zai", "openrouter", "my-ollama")),
        ("azure", "mistral-m", "max_tokens"),
        *((each, "m", "max_completion_tokens") for each in ("openai", "azure", "gateway")),
    ):
        caller(provider, "OK", name)
        sent = models.requests[-1].body
        assert {key: sent[key] for key in sent if key.startswith("max_")} == {field: 4096}


def test_a_host_that_ignores_the_limit_is_a_wrong_setup_and_is_charged_in_full(caller):
    caller.cap()
    with pytest.raises(CallError, match="a spend cap cannot hold") as failure:
        caller("gateway", Reply("OK", usage=counts(9000)))
    assert (failure.value.cause, balances(["cap"])["cap"].spent) == (Cause.SETUP, Decimal("0.01"))


def test_a_call_that_reached_no_model_is_free(caller):
    caller.cap()
    with pytest.raises(CallError, match="Could not connect"):
        caller("bedrock", "OK", url=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(CallError, match="content_filter"):
        caller("azure", failing(400, code="content_filter"))
    assert (balances(["cap"])["cap"].spent, caller.recording.unpriced_calls) == (0, 0)


def test_a_call_costs_what_the_invoice_will_say(caller):
    own_key = {"is_byok": True, "cost_details": {"upstream_inference_cost": 2}}
    cached = counts(prompt_tokens_details={"cached_tokens": 600, "cache_write_tokens": 200})
    reasoned = counts(total=2000, completion_tokens_details={"reasoning_tokens": 900})
    for provider, name, usage, tier, cost in (
        ("openrouter", "unlisted", counts(cost=0.5), None, "0.5"),
        ("openrouter", "unlisted", counts(cost=0.1, **own_key), None, "2.1"),
        ("gateway", "gpt-4o", counts(cost=7), "default", "0.0035"),
        ("openai", "gpt-4o", counts(), "priority", "0.00595"),
        ("gateway", "claude-sonnet-4-5", cached, None, "0.00303"),
        ("gateway", "claude-sonnet-4-5", cached | {"queue_time": 1}, None, "0.00303"),
        ("gateway", "grok-4", reasoned, None, "0.018"),
        ("gateway", "grok-4", counts(total=2000), None, "0.018"),
        ("my-ollama", "deepseek-r1:8b", counts(), None, None),
        ("local", "gpt-oss-20b", counts(), None, None),
    ):
        caller(provider, Reply("OK", usage=usage, extra={"service_tier": tier}), name)
        assert caller.recording.spans[-1].cost == (cost and Decimal(cost)), (provider, name)


def test_bedrock_calls_do_not_wait_for_one_another(caller, models):
    caller("bedrock", Reply("OK", delay=1), at_once=45)
    assert models.most_in_flight == 45
