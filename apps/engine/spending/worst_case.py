"""The most that one call can cost."""

from decimal import Decimal

import orjson
from django.utils import timezone

from apps.agents.price_list import vendor_of
from apps.agents.prices import MILLION, PriceBook, Rates
from apps.agents.providers import Model
from apps.core.templatetags.formats import money
from apps.engine.prompts import Prompt

# What providers put around messages and tools, such as Anthropic's system prompt for tool use.
WRAPPING_TOKENS, TOOL_WRAPPING_TOKENS = 128, 1024
# gpt-4o-mini counts this many for the largest picture that it takes. Other models count fewer.
IMAGE_TOKENS = 48_169
UNPRICED_ENDPOINT = (
    "{} is an endpoint with no price, so a spend cap cannot hold for it. "
    "Give the agent the most that one of its answers costs."
)


def unpriced(name: object) -> str:
    return (
        f"{name} has no known price, so a spend cap cannot hold for it. "
        "An admin can give it one under Settings, Prices."
    )


def overspent(model: Model, cost: Decimal, reserved: Decimal, limit: int) -> str:
    return (
        f"A call to {model} cost {money(cost)}, more than the {money(reserved)} reserved for it, "
        f"so a spend cap cannot hold. Its provider ignores the limit of {limit:,} output tokens, "
        "or charges more than its price under Settings, Prices."
    )


def rates_of(model: Model, prices: PriceBook, input_tokens: int = 0) -> Rates | None:
    return prices.rates(vendor_of(model.provider), [model.name], timezone.now(), input_tokens)


def most_input_tokens(prompt: Prompt) -> int:
    """No token is shorter than a byte."""
    tools = [(each.name, each.description, each.parameters_json_schema) for each in prompt.tools]
    text = len(orjson.dumps([prompt.for_trace(), tools], default=str))
    thought = sum(each.response.usage.output_tokens for each in prompt.rounds)
    results = (result for each in prompt.rounds for result in each.results)
    images = len(prompt.images) + sum(len(result.images) for result in results)
    wrapping = TOOL_WRAPPING_TOKENS if tools else WRAPPING_TOKENS
    return text + thought + images * IMAGE_TOKENS + wrapping


def most_cost(model: Model, prompt: Prompt, prices: PriceBook, output: int) -> Decimal | None:
    tokens = most_input_tokens(prompt)
    if (rates := rates_of(model, prices, tokens)) is None:
        return None
    dearest = max(rates.input, rates.cache_write, rates.cache_read)
    return (tokens * dearest + output * rates.output) / MILLION + rates.request
