"""A turn's spans as a tree, and which of them count toward its totals."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from apps.traces.models import Kind
from apps.traces.spans import MODEL_KINDS, Span

BY_START = attrgetter("started_at", "span_id")


class Node(NamedTuple):
    span: Span
    parent: int | None  # Its place in the same list.
    depth: int


def nest(spans: Sequence[Span]) -> list[Node]:
    """Depth first, earliest first. A span whose parent never came stands at the top."""
    by_id = {span.span_id: span for span in spans}
    ordered = sorted(spans, key=BY_START)
    children: dict[int | None, list[Span]] = defaultdict(list)
    for span in ordered:
        children[span.parent_id if span.parent_id in by_id else None].append(span)

    nodes: list[Node] = []
    placed: set[int] = set()

    def descend(top: Span) -> None:
        waiting = [Node(top, None, 0)]
        while waiting:
            node = waiting.pop()
            if node.span.span_id not in placed:
                placed.add(node.span.span_id)
                for child in reversed(children.get(node.span.span_id, ())):
                    waiting.append(Node(child, len(nodes), node.depth + 1))
                nodes.append(node)

    for span in children[None]:
        descend(span)
    for span in ordered:
        if span.span_id not in placed:
            descend(_top_of_cycle(span, by_id))
    return nodes


def _top_of_cycle(span: Span, by_id: dict[int, Span]) -> Span:
    """Parents that lead back to themselves are cut above the earliest, whatever order they came."""
    seen: dict[int, int] = {}
    while span.span_id not in seen:
        seen[span.span_id] = len(seen)
        span = by_id[span.parent_id or 0]
    return min((by_id[each] for each in list(seen)[seen[span.span_id] :]), key=BY_START)


def _richness(span: Span) -> tuple[bool, int, bool]:
    is_reported = bool(span.cost and not span.rates)
    return is_reported, span.usage.cache_read + span.usage.cache_write, bool(span.model)


def _prefer_richer_twins(nodes: Sequence[Node]) -> None:
    """Two instrumentations may record one call, one inside the other. The fuller record counts."""
    for place in [place for place, node in enumerate(nodes) if node.span.is_counted]:
        best, above = nodes[place].span, nodes[place].parent
        while above is not None and best.has_usage and nodes[above].span.kind != Kind.TOOL:
            outer, above = nodes[above].span, nodes[above].parent
            if outer.has_usage:
                if (
                    outer.kind not in MODEL_KINDS
                    or outer.usage[:2] != best.usage[:2]
                    or outer.is_counted
                ):
                    break
                if _richness(outer) > _richness(best):
                    best.is_counted = best.is_model_call = False
                    best = outer
                    best.is_counted = best.is_model_call = True


def mark_counted(nodes: Sequence[Node]) -> None:
    """Wrappers often repeat the usage of the calls beneath them, so only the innermost counts.

    Some SDKs put a tool beneath the model call that asked for it. What that tool spends is not
    part of the model call's own usage, so it does not cancel it.
    """
    usage_below, own_usage_below, model_below = (set[int | None]() for _ in range(3))
    for place in range(len(nodes) - 1, -1, -1):
        span, parent, _ = nodes[place]
        is_model, has_usage = span.kind in MODEL_KINDS, span.has_usage
        span.is_counted = place not in (own_usage_below if is_model else usage_below)
        span.is_model_call = is_model and place not in model_below
        if has_usage or place in usage_below:
            usage_below.add(parent)
        if span.kind != Kind.TOOL:
            if has_usage or place in own_usage_below:
                own_usage_below.add(parent)
            if is_model or place in model_below:
                model_below.add(parent)

    if any(span.kind in MODEL_KINDS and not span.is_counted for span, _, _ in nodes):
        _prefer_richer_twins(nodes)
    covered: set[int | None] = set()  # A wrapper's usage stands in for calls that report none.
    for place, (span, parent, _) in enumerate(nodes):
        spends = span.is_counted and span.has_usage
        is_silent = span.is_model_call and span.is_counted and not span.error
        span.is_unpriced = span.cost is None and (spends or (is_silent and parent not in covered))
        span.is_counted = spends or (span.is_counted and span.is_model_call)
        if spends or (parent in covered and span.kind != Kind.TOOL):
            covered.add(place)
