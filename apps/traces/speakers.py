"""Which of a turn's spans hold its question and its answer."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from apps.core.text import as_text, parse_json
from apps.traces.conventions.messages import answer_in, question_in
from apps.traces.models import Kind
from apps.traces.spans import Span
from apps.traces.tree import Node

SILENT_KINDS = frozenset({Kind.TOOL.value, Kind.RETRIEVAL.value, Kind.EMBEDDING.value})
# Of known kinds, and as many of other kinds. It bounds what a late span makes intake read again.
MOST_CANDIDATES = 25
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def outermost(span: Span) -> tuple[Any, ...]:
    return span.parent_id is not None, span.started_at, EPOCH - span.ended_at, span.span_id


def _last_to_end(span: Span) -> tuple[Any, ...]:
    return span.parent_id is not None, EPOCH - span.ended_at, span.started_at, span.span_id


def candidates(nodes: Sequence[Node]) -> tuple[list[Span], list[Span]]:
    """For the question and for the answer, likeliest first. A guardrail's verdict is neither."""
    checking: set[int | None] = set()
    spans = []
    for place, (span, parent, _) in enumerate(nodes):
        if span.kind == Kind.CHECK or parent in checking:
            checking.add(place)
        elif span.kind not in SILENT_KINDS:
            spans.append(span)
    return _first(spans, outermost), _first(spans, _last_to_end)


def _first(spans: list[Span], order: Callable[[Span], Any]) -> list[Span]:
    ordered = sorted(spans, key=order)
    if len(ordered) <= MOST_CANDIDATES:
        return ordered
    known = [span for span in ordered if span.kind != Kind.OTHER]
    other = [span for span in ordered if span.kind == Kind.OTHER]
    return sorted(known[:MOST_CANDIDATES] + other[:MOST_CANDIDATES], key=order)


def question(spans: Sequence[Span]) -> tuple[int | None, str]:
    """A wrapper's JSON arguments give way to a plain message that they hold."""
    said = ((span.span_id, text) for span in spans if (text := question_in(span.detail)))
    first = next(said, (None, ""))
    if parse_json(first[1]) is not first[1]:
        for span_id, text in said:
            if parse_json(text) is text and as_text([text])[1:-1] in first[1]:
                return span_id, text
    return first


def answer(spans: Sequence[Span]) -> tuple[int | None, str]:
    return next(((s.span_id, text) for s in spans if (text := answer_in(s.detail))), (None, ""))
