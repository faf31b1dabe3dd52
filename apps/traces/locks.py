"""Whoever changes a turn or its labels locks it first, even if it is not stored yet."""

from collections.abc import Collection, Iterable
from uuid import UUID

from apps.core.locks import lock_keys
from apps.traces.models import Turn

# Each turn and session in a transaction takes one of PostgreSQL's limited advisory locks.
TURNS_AT_ONCE = 256


def lock_traces(workspace_id: UUID, trace_ids: Iterable[UUID]) -> None:
    lock_keys(trace_id.int ^ workspace_id.int for trace_id in trace_ids)


def lock_turns(workspace_id: UUID, trace_ids: Collection[UUID]) -> list[Turn]:
    lock_traces(workspace_id, trace_ids)
    return stored_turns(workspace_id, trace_ids)


def lock_sessions(session_ids: Iterable[UUID]) -> None:
    """Always after the turns."""
    lock_keys(session_id.int for session_id in session_ids)


def stored_turns(workspace_id: UUID, trace_ids: Collection[UUID]) -> list[Turn]:
    return list(Turn.objects.filter(workspace_id=workspace_id, trace_id__any=list(trace_ids)))
