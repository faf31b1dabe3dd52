"""Spans as rows of the calls table."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from django.db import connection

from apps.agents.prices import Rates, Usage
from apps.core.bulk import copy_rows, update_rows
from apps.traces.models import Call, Turn
from apps.traces.spans import Span

COLUMNS = (
    *("turn_id", "span_id", "name", "kind", "started_at", "ended_at", "parent_id", "error"),
    *("provider", "model", "requested_model", "input_tokens", "output_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "reasoning_tokens", "body_id"),
)
CHANGING = ("rates", "cost", "is_counted", "is_model_call", "is_unpriced")


def changing(span: Span) -> tuple[Any, ...]:
    """What a later span or a new price can change of a stored call."""
    rates = span.rates.as_text() if span.rates else ""
    return rates, span.cost, span.is_counted, span.is_model_call, span.is_unpriced


def insert(calls: Iterable[tuple[Turn, Span]]) -> None:
    rows = (
        (
            *(turn.workspace_id, turn.id, span.span_id, span.name, span.kind, span.started_at),
            *(span.ended_at, span.parent_id, span.error, span.provider, span.model),
            span.requested_model if span.requested_model != span.model else "",
            *(*span.usage, span.body_id, *changing(span)),
        )
        for turn, span in calls
    )
    copy_rows(Call, ("workspace_id", *COLUMNS, *CHANGING), rows)


def update(calls: Iterable[tuple[Turn, Span]]) -> None:
    rows = [(turn.id, span.span_id, *changing(span)) for turn, span in calls]
    update_rows(Call, ("turn_id", "span_id", *CHANGING), rows, key_length=2)


def spans_of(turns: Collection[Turn], *, only: int | None = None) -> dict[int, list[Span]]:
    """By turn id, without their detail. `only` picks one span id."""
    trace_ids = {turn.id: turn.trace_id for turn in turns}
    found: dict[int, list[Span]] = defaultdict(list)
    if not turns:
        return found
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join(COLUMNS + CHANGING)} FROM {Call._meta.db_table} "
            "WHERE turn_id = ANY(%(turns)s) AND (%(only)s IS NULL OR span_id = %(only)s)",
            {"turns": list(trace_ids), "only": only},
        )
        for row in cursor.fetchall():
            body_id, rates, cost, *flags = row[16:]
            parts: Any = (
                *row[1:11],
                Usage(*row[11:16]),
                Rates.from_text(rates),
                cost,
                body_id,
                *flags,
            )
            found[row[0]].append(Span(trace_ids[row[0]], *parts))
    return found
