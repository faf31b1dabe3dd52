"""Token counts and reported costs, so that each token is counted once."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from apps.agents.prices import Usage
from apps.core.text import parse_json

# Beyond these, a figure is a sender's bug. It is kept among the attributes and left out of totals.
MOST_TOKENS = 100_000_000
HIGHEST_COST = 100_000
COST_PLACES = Decimal("1e-14")
FIELDS = ("input", "output", "cache_read", "cache_write", "reasoning", "total")
TOKEN_FIELDS = tuple(f"{name}_tokens" for name in FIELDS)


def _number(value: Any, highest: int) -> Decimal | None:
    try:
        number = Decimal(str(value))
        return number if 0 <= number <= highest else None
    except InvalidOperation:
        return None


def _count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value <= MOST_TOKENS else None
    number = None if value is None else _number(value, MOST_TOKENS)
    return None if number is None else int(number)


def read_usage(found: Mapping[str, Any]) -> Usage:
    counts = [_count(found[name]) if name in found else None for name in TOKEN_FIELDS]
    if counts[0] is None and isinstance(details := parse_json(found.get("usage_details")), dict):
        counts = _langfuse_counts(details)
    given, output, read, written, reasoning, total = counts
    return _whole(given, output, read or 0, written or 0, reasoning or 0, total)


def chat_usage(counts: Usage, total: int | None) -> Usage:
    """Of a model's own reply, where reasoning may show only as the rest of the total."""
    given, output, read, written, reasoning = counts
    rest = (_count(total) or 0) - (given or 0) - (output or 0)
    if not reasoning and rest > 0 and rest != read + written:
        reasoning = rest
    return _whole(given, output, read, written, reasoning, total)


def _whole(
    given: int | None,
    output: int | None,
    read: int,
    written: int,
    reasoning: int,
    total: int | None,
) -> Usage:
    if given is None:
        read = written = 0
    elif output is not None:
        # Some senders pass on a provider's raw counts, which leave out the cache or the reasoning.
        left_out = (total or 0) - given - output
        if reasoning > output or left_out in (reasoning, reasoning + read + written):
            output += reasoning
            left_out -= reasoning
        if left_out == read + written or read + written > given:
            given += read + written
    elif read + written > given:
        given += read + written
    return Usage(given, output, read, written, min(reasoning, output or 0))


def _langfuse_counts(details: dict[str, Any]) -> list[int | None]:
    """It passes on OpenAI's usage whole. Under its own names, no count includes another."""

    def first(*paths: str) -> int | None:
        for path in paths:
            outer, _, inner = path.partition("/")
            value = details.get(outer)
            count = _count(value.get(inner) if isinstance(value, dict) else value)
            if count is not None:
                return count
        return None

    def parts(side: str, *marks: str) -> int:
        names = [name for name in details if side in name and name not in (side, f"{side}_tokens")]
        wanted = (
            name for name in names if "priority" not in name and any(m in name for m in marks)
        )
        return sum(_count(details[name]) or 0 for name in wanted)

    given = first("input", "prompt_tokens", "input_tokens")
    output = first("output", "completion_tokens", "output_tokens")
    total = first("total", "total_tokens")
    cached = first("prompt_tokens_details/cached_tokens", "input_tokens_details/cached_tokens")
    reasoning = first(
        "completion_tokens_details/reasoning_tokens", "output_tokens_details/reasoning_tokens"
    )
    if given is not None and total != given + (output or 0):
        given += parts("input", "")
        output = None if output is None else output + parts("output", "")
    return [
        _count(given),
        _count(output),
        cached or parts("input", "cache_read", "cached"),
        parts("input", "cache_creation", "cache_write"),
        reasoning or parts("output", "reasoning"),
        None,
    ]


def read_cost(found: Mapping[str, Any]) -> Decimal | None:
    if "cost" in found:
        parts = [found["cost"]]
    elif "input_cost" in found or "output_cost" in found:
        parts = [found.get("input_cost", 0), found.get("output_cost", 0)]
    elif isinstance(details := parse_json(found.get("cost_details")), dict):
        totals = [details[name] for name in ("total", "total_cost") if name in details]
        parts = totals[:1] or list(details.values())
    else:
        return None
    return sum_costs(parts)


def sum_costs(parts: list[Any]) -> Decimal | None:
    """Unknown unless each part is a believable amount."""
    amounts = [amount for each in parts if (amount := _number(each, HIGHEST_COST)) is not None]
    if not parts or len(amounts) < len(parts):
        return None
    return sum(amounts, Decimal(0)).quantize(COST_PLACES).normalize()
