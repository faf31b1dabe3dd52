"""What a model's reply says and cost, and whether it is an answer at all."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from apps.agents.prices import PriceBook, Usage, tier_named
from apps.agents.providers import Model, ProviderConfig
from apps.core.messages import ToolCall
from apps.core.text import storable
from apps.engine.arguments import stored_arguments
from apps.engine.failures import CallError, Cause, provider_message, quoted
from apps.traces.conventions.usage import chat_usage
from apps.traces.spans import Span

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse

# How OpenRouter, DeepSeek, Z.AI and others end a reply when they fail after answering 200.
BROKEN_OFF = ("error", "insufficient_system_resource", "network_error", "aborted", "abort")
# A reply that a limit cut may count a few tokens fewer than the limit.
NEARLY = 0.9


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: list[ToolCall]
    seconds: float
    response: "ModelResponse"


def read_reply(
    response: "ModelResponse", span: Span, prices: PriceBook, provider: ProviderConfig
) -> Reply:
    details = response.provider_details or {}
    text = provider.without_secret(storable(response.text or details.get("refusal") or ""))
    tool_calls: list[ToolCall] = [
        {"name": storable(call.tool_name), "arguments": stored_arguments(call.args), "result": None}
        for call in response.tool_calls
    ]
    used = response.usage
    if not used.unmeasured_requests and used.input_tokens:
        counts = Usage(
            used.input_tokens,
            used.output_tokens,
            used.cache_read_tokens,
            used.cache_write_tokens,
            used.output_reasoning_tokens,
        )
        span.usage = chat_usage(counts, details.get("total_tokens"))
    span.model = storable(response.model_name or span.model)[:200]
    span.tier = tier_named(details.get("service_tier") or details.get("speed"))
    span.price(prices)
    # A gateway's own charge is what the invoice will say.
    if (charge := details.get("cost", used.cost)) is not None:
        span.rates, span.cost = None, charge

    parts: list[dict[str, Any]] = [{"type": "text", "content": text}]
    if response.thinking:
        parts.insert(0, {"type": "reasoning", "content": storable(response.thinking)})
    parts += [{"type": "tool_call", **call} for call in tool_calls]
    span.detail["attributes"]["gen_ai.output.messages"] = [
        {"role": "assistant", "parts": parts, "finish_reason": response.finish_reason}
    ]
    return Reply(text, tool_calls, span.seconds, response)


def why_no_answer(model: Model, reply: Reply, usage: Usage, limit: int | None) -> CallError | None:
    """`limit` is ours on the output. A reply that is empty, or cut at the model's own, stands."""
    ending, details = reply.response.finish_reason, reply.response.provider_details or {}
    reason = details.get("finish_reason") or details.get("block_reason")
    if reason in BROKEN_OFF:
        said = quoted(model, provider_message(details.get("error")) or reason)
        return CallError(Cause.OUTAGE, f"{model} broke off its reply: {said}")
    if ending == "length" and limit and (usage.output or limit) >= NEARLY * limit:
        return CallError(
            Cause.LOST,
            f"{model} was cut off at {limit:,} output tokens, the limit under a spend cap. "
            "Reasoning counts toward it.",
        )
    is_filtered = ending == "content_filter" or reason == "sensitive"
    if ending == "error" or (is_filtered and not reply.text):
        return CallError(Cause.REFUSED, f"{model} gave no answer: {reason}")
    return None
