"""Which requests a monitor grades. Each gets one row, however often it is announced."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from apps.accounts import audit
from apps.accounts.actors import EVALS_IS_ON, Actor
from apps.core.subqueries import sql_of
from apps.monitors.models import Monitor, Result, Target
from apps.monitors.selectors import awaiting_backfill
from apps.traces.finishing import when_finished
from apps.traces.models import Label, Source, Turn, Unfinished
from apps.traces.sampling import sampled
from apps.workflows.events import when_filed

RESULTS = Result._meta.db_table
UNGRADED = (Result.State.SKIPPED, Result.State.ERROR)


def active_monitors() -> QuerySet[Monitor]:
    return Monitor.objects.filter(
        EVALS_IS_ON,
        archived_at=None,
        is_paused=False,
        workspace__organization__monitoring_enabled=True,
    )


def _matches(target: Target) -> Q:
    found = sampled(target.sample_percent)
    if target.kind == Target.Kind.AGENT:
        found &= Q(agent=target.name) | Q(facets__contains=[f"metadata.agent_id={target.given_id}"])
    elif target.kind == Target.Kind.SKILL:
        found &= Q(facets__contains=[f"skill={target.name}"])
    elif target.workflow_id:
        filed = Label.objects.filter(kind=Label.Kind.WORKFLOW, ref=target.workflow_id)
        found &= Q(Exists(filed.filter(session_id=OuterRef("session_id"))))
    if target.environment:
        found &= Q(environment=target.environment)
    if target.tag:
        found &= Q(facets__contains=[f"tag={target.tag}"])
    return found


def watched(workspace_id: UUID, targets: Iterable[Target]) -> QuerySet[Turn]:
    any_of = Q(*map(_matches, targets), Q(id__in=[]), _connector=Q.OR)
    return Turn.objects.filter(any_of, workspace_id=workspace_id, source=Source.REAL)


def _finished(turns: QuerySet[Turn]) -> QuerySet[Turn]:
    return turns.filter(~Exists(Unfinished.objects.filter(turn=OuterRef("id"))))


def _queue(monitor: Monitor, turns: QuerySet[Turn], *, is_backfill: bool) -> int:
    """New requests go in the order they came, which alerts rely on. Past ones go newest first."""
    source, parameters = sql_of(turns.values("id", "started_at", "session_id"))
    order = "started_at DESC" if is_backfill else "started_at"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {RESULTS} (monitor_id, is_backfill, turn_id, at, session_id)
                SELECT %s, %s, turn.* FROM ({source}) turn ORDER BY {order}
                ON CONFLICT (monitor_id, turn_id) DO NOTHING""",
            [monitor.id, is_backfill, *parameters],
        )
        return int(cursor.rowcount)


@when_finished
def queue_requests(workspace_id: UUID, turn_ids: list[int]) -> None:
    for monitor in active_monitors().filter(workspace=workspace_id).prefetch_related("targets"):
        turns = watched(workspace_id, monitor.targets.all()).filter(id__any=turn_ids)
        _queue(monitor, _finished(turns), is_backfill=False)
        # A late span can move a turn to another session.
        its = Turn.objects.filter(id=OuterRef("turn_id")).values("session_id")[:1]
        monitor.results.filter(turn_id__any=turn_ids).exclude(session_id=its).update(session_id=its)
        # A grade of no answer was no grade of the answer that a late span has now brought.
        unanswered = monitor.results.filter(turn_id__any=turn_ids, lacked_answer=True)
        unanswered.exclude(turn__output_span=None).update(
            state=Result.State.WAITING, lacked_answer=False, tries=0, kept=None
        )


def queue_filed(workspace_id: UUID, turn_ids: list[int], refiled: list[UUID]) -> None:
    """A later turn may be the one that files a chat, so the earlier ones get their chance now."""
    for monitor in active_monitors().filter(workspace=workspace_id).prefetch_related("targets"):
        if targets := [each for each in monitor.targets.all() if each.workflow_id]:
            earlier = Q(session_id__any=refiled, started_at__gte=monitor.created_at)
            turns = watched(workspace_id, targets).filter(Q(id__any=turn_ids) | earlier)
            _queue(monitor, _finished(turns), is_backfill=False)


when_filed.append(queue_filed)


def _past(monitor: Monitor, since: datetime) -> QuerySet[Turn]:
    turns = watched(monitor.workspace_id, monitor.targets.all()).filter(started_at__gte=since)
    has_result = Exists(monitor.results.filter(turn=OuterRef("id")))
    return _finished(turns).filter(~has_result)


def _ungraded(monitor: Monitor, since: datetime) -> QuerySet[Result]:
    return monitor.results.filter(state__in=UNGRADED, at__gte=since)


def backfill_size(monitor: Monitor, since: datetime) -> int:
    return _past(monitor, since).count() + _ungraded(monitor, since).count()


@transaction.atomic
def backfill(*, actor: Actor, monitor: Monitor, since: datetime) -> int:
    """New requests are still graded first."""
    again = _ungraded(monitor, since).update(state=Result.State.WAITING, is_backfill=True, tries=0)
    count = again + _queue(monitor, _past(monitor, since), is_backfill=True)
    Monitor.objects.filter(id=monitor.id).update(backfills=F("backfills") + 1)
    details = {"since": since, "requests": count}
    audit.record(actor, "monitor.backfilled", monitor.name, after=details)
    return count


@transaction.atomic
def stop_backfill(monitor: Monitor) -> None:
    """Those being graded go on. Those that it took up again are as they were."""
    left = awaiting_backfill(monitor).filter(lease_id=None)
    left.filter(graded_at=None).delete()
    left.filter(grades=None).update(state=Result.State.SKIPPED)
    left.update(state=Result.State.ERROR)
