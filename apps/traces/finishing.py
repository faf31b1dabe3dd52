"""Tells later apps of each real turn once its spans have stopped coming."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from apps.core.locks import alone
from apps.traces.locks import TURNS_AT_ONCE, lock_traces
from apps.traces.models import Turn, Unfinished

QUIET = {True: timedelta(seconds=2), False: timedelta(seconds=60)}  # With a root, and without.
Listener = Callable[[UUID, list[int]], None]
_listeners: list[Listener] = []


def when_finished(listener: Listener) -> Listener:
    """It gets a workspace's id and turns' ids, locked, and must be quick: intake may be waiting.

    What it writes commits with the claim, so no turn is missed. A late span brings a turn again.
    """
    _listeners.append(listener)
    return listener


def restart_clocks(turns: Sequence[Turn]) -> None:
    if not turns:
        return
    rows = [(each.id, each.workspace_id, each.trace_id, QUIET[each.has_root]) for each in turns]
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {Unfinished._meta.db_table} (turn_id, workspace_id, trace_id, due_at)
                SELECT id, workspace, trace, clock_timestamp() + quiet
                FROM unnest(%s::bigint[], %s::uuid[], %s::uuid[], %s::interval[])
                    AS turn(id, workspace, trace, quiet)
                ON CONFLICT (turn_id) DO UPDATE SET due_at = excluded.due_at""",
            [list(column) for column in zip(*rows, strict=True)],
        )


def announce_finished() -> None:
    oldest = _due().order_by("due_at").values_list("workspace_id", "turn_id", "trace_id")
    with alone("finishing") as is_alone:
        while is_alone and (found := list(oldest[:TURNS_AT_ONCE])):
            by_workspace: dict[UUID, dict[int, UUID]] = defaultdict(dict)
            for workspace_id, turn_id, trace_id in found:
                by_workspace[workspace_id][turn_id] = trace_id
            for workspace_id, trace_ids in by_workspace.items():
                _announce(workspace_id, trace_ids)


def _due() -> QuerySet[Unfinished]:
    return Unfinished.objects.filter(due_at__lte=Now())


@transaction.atomic
def _announce(workspace_id: UUID, trace_ids: Mapping[int, UUID]) -> None:
    """`trace_ids` go by turn id."""
    lock_traces(workspace_id, trace_ids.values())
    still = _due().filter(turn_id__any=list(trace_ids))  # A span may have just come.
    finished = list(still.values_list("turn_id", flat=True))
    Unfinished.objects.filter(turn_id__any=finished).delete()
    for listener in _listeners:
        listener(workspace_id, finished)
