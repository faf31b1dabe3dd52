"""A turn's calls as rows of a timeline, and one call's cost in parts."""

from decimal import Decimal
from typing import NamedTuple

from apps.agents.prices import MILLION
from apps.traces.models import Turn
from apps.traces.spans import Span
from apps.traces.tree import nest

DEEPEST_INDENT = 10


class Row(NamedTuple):
    span: Span
    depth: int
    start: float  # Both as shares of the bar's track.
    length: float
    cost: Decimal | None  # With that of the calls beneath it.


def rows_of(turn: Turn, spans: list[Span], track_seconds: float) -> list[Row]:
    nodes = nest(spans)
    costs = [node.span.cost if node.span.is_counted else None for node in nodes]
    for place in reversed(range(len(nodes))):
        parent, cost = nodes[place].parent, costs[place]
        if parent is not None and cost is not None:
            costs[parent] = (costs[parent] or 0) + cost
    track = max(track_seconds, 0.001)
    return [
        Row(
            span,
            min(depth, DEEPEST_INDENT),
            (span.started_at - turn.started_at).total_seconds() / track,
            span.seconds / track,
            cost,
        )
        for (span, _, depth), cost in zip(nodes, costs, strict=True)
    ]


class Charge(NamedTuple):
    name: str
    tokens: int | None
    rate: Decimal | None
    cost: Decimal | None


def charges_of(span: Span) -> list[Charge]:
    usage, rates = span.usage, span.rates
    reasoning = f", {usage.reasoning:,} of it reasoning" if usage.reasoning else ""
    parts = {
        "Input, not cached": (None if usage.input is None else usage.uncached_input, "input"),
        "Input, read from cache": (usage.cache_read or None, "cache_read"),
        "Input, written to cache": (usage.cache_write or None, "cache_write"),
        f"Output{reasoning}": (usage.output, "output"),
    }
    charges = []
    for name, (tokens, kind) in parts.items():
        if tokens is not None:
            rate = getattr(rates, kind, None)
            cost = None if rate is None else tokens * rate / MILLION
            charges.append(Charge(name, tokens, rate, cost))
    if rates and rates.request:
        charges.append(Charge("The request itself", None, None, rates.request))
    return charges
