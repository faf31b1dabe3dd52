from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from uuid import UUID

from apps.core.bulk import copy_rows, reserve_ids
from apps.core.text import excerpt
from apps.traces import bodies
from apps.traces.models import Body, Call, Session, Summary, Turn
from apps.traces.spans import Span

N = TypeVar("N")
SUMMARY = [field.name for field in Summary._meta.fields]
CALL = [field.name for field in Call._meta.fields if field.column]


def session_id_of(workspace_id: UUID, trace_id: UUID) -> UUID:
    return trace_id


def sum_known(values: Iterable[Any]) -> Any:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def store_spans(workspace_id: UUID, spans: Sequence[Span], *, source: str) -> None:
    """Stores whole turns, each as a session of its own."""
    by_trace: dict[UUID, list[Span]] = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    if not by_trace:
        return
    ids = zip(reserve_ids(Turn, len(by_trace)), reserve_ids(Body, len(by_trace)), strict=True)
    sessions, turns, packed, calls = [], [], [], []
    for (turn_id, body_id), (trace_id, steps) in zip(ids, by_trace.items(), strict=True):
        summary = _summary(workspace_id, steps, source)
        sessions.append((trace_id, *summary))
        turns.append((turn_id, trace_id, trace_id, *summary))
        packed.append((body_id, turn_id, bodies.pack(steps)))
        calls += [_call(turn_id, body_id, step) for step in steps]
    copy_rows(Session, ["id", *SUMMARY], sessions)
    copy_rows(Turn, ["id", "trace_id", "session", *SUMMARY], turns)
    copy_rows(Body, ["id", "turn", "data"], packed)
    copy_rows(Call, CALL, calls)


def _summary(workspace_id: UUID, steps: list[Span], source: str) -> tuple[Any, ...]:
    return (
        workspace_id,
        min(step.started_at for step in steps),
        max(step.ended_at for step in steps),
        *map(sum_known, zip(*(step.usage for step in steps), strict=True)),
        len(steps),
        len(steps),
        sum(bool(step.error) for step in steps),
        sum(step.cost is None and not step.error for step in steps),
        sum_known(step.cost for step in steps),
        source,
        steps[0].agent,
        excerpt(steps[0].input_text, 160),
    )


def _call(turn_id: int, body_id: int, span: Span) -> tuple[Any, ...]:
    return (
        *(turn_id, span.span_id, span.parent_id, body_id, span.started_at, span.ended_at),
        *span.usage,
        *(span.kind, span.name, span.provider, span.model, span.error),
        *(span.cost, span.rates and list(span.rates)),
    )
