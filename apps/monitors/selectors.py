from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.db.models import Exists, OuterRef, QuerySet, Subquery, prefetch_related_objects
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.core.secrets import UnreadableSecretError, decrypt
from apps.monitors.models import Alert, Monitor, Result, Target, Watch
from apps.monitors.schemas import BindingOut, MonitorOut, TargetOut
from apps.traces.reach import Reach
from apps.workflows.selectors import named

Workspaces = Workspace | Iterable[Workspace]
GRADED = (Result.State.PASSED, Result.State.FAILED)
LATEST_ALERTS = 20
MINUTE = timedelta(minutes=1)


def monitors(workspaces: Workspaces, workflow: str | None = None) -> WorkspaceQuerySet[Monitor]:
    found = Monitor.objects.within(workspaces).filter(archived_at=None).select_related("workspace")
    if workflow:
        targets = Target.objects.filter(workflow__in=named(workspaces, workflow))
        found = found.filter(id__in=targets.values("monitor"))
    return found


def open_alerts(found: Iterable[Monitor]) -> dict[Monitor, Alert]:
    """A fall is open until another alert follows it."""
    latest = Alert.objects.filter(monitor=OuterRef("monitor")).order_by("-created_at").values("id")
    falls = Alert.objects.filter(monitor__in=found, kind=Alert.Kind.FELL, id=Subquery(latest[:1]))
    return {each.monitor: each for each in falls.select_related("monitor").order_by("-created_at")}


def latest_alerts(monitor: Monitor) -> list[Alert]:
    return list(monitor.alerts.order_by("-created_at")[:LATEST_ALERTS])


def baseline_of(monitor: Monitor) -> dict[str, Any]:
    """The fields of its `Cusum`."""
    return Watch.objects.filter(monitor=monitor).values_list("state", flat=True).first() or {}


def webhook_of(monitor: Monitor) -> str | None:
    """None if it was stored under another secret key."""
    try:
        return decrypt(monitor.encrypted_webhook)
    except UnreadableSecretError:
        return None


def webhook_host(monitor: Monitor) -> str | None:
    url = webhook_of(monitor)
    return "an address that can no longer be read" if url is None else urlsplit(url).hostname


def described(found: Iterable[Monitor]) -> list[MonitorOut]:
    listed = list(found)
    prefetch_related_objects(listed, "targets__workflow", "bindings__criterion")
    alerting = open_alerts(listed)
    return [
        MonitorOut(
            id=each.id,
            workspace_id=each.workspace_id,
            name=each.name,
            revision=each.revision,
            state="archived" if each.archived_at else "paused" if each.is_paused else "on",
            problem=each.obstacle or None,
            is_alerting=each in alerting,
            pass_mark=each.pass_mark,
            targets=[_target(one) for one in sorted(each.targets.all(), key=lambda one: one.id)],
            definitions=each.definitions,
            library_criteria=[
                BindingOut(id=one.criterion_id, name=one.criterion.name, weight=one.weight)
                for one in sorted(each.bindings.all(), key=lambda one: one.id)
            ],
            judge_model=each.judge_model or None,
            daily_cap_usd=each.daily_cap,
            webhook_host=webhook_host(each),
            emails=each.emails,
            created_at=each.created_at,
            path=reverse("monitors:detail", args=[each.workspace.slug, each.id]),
        )
        for each in listed
    ]


def _target(target: Target) -> TargetOut:
    workflow = target.workflow
    return TargetOut(
        kind=target.kind,
        id=str(workflow.id) if workflow else target.given_id or None,
        name=workflow.name if workflow else target.name or None,
        sample_percent=target.sample_percent,
        environment=target.environment or None,
        tag=target.tag or None,
    )


def results(
    found: Iterable[Monitor], since: datetime | None = None, until: datetime | None = None
) -> QuerySet[Result]:
    """By when the requests began."""
    ends = {"at__gte": since, "at__lt": until}
    return Result.objects.filter(monitor__in=found, **{k: v for k, v in ends.items() if v})


def readable(found: QuerySet[Result], reach: Reach) -> QuerySet[Result]:
    """A judge's reason may quote the chat, so it is as private as the chat."""
    if not reach.is_whole:
        found = found.filter(Exists(reach.turns().filter(id=OuterRef("turn_id"))))
    return found.select_related("turn")


class Backlog(NamedTuple):
    left: int
    seconds_left: float | None


def awaiting_backfill(monitor: Monitor) -> QuerySet[Result]:
    return monitor.results.filter(state=Result.State.WAITING, is_backfill=True)


def backfill_left(monitor: Monitor) -> Backlog:
    if not (left := awaiting_backfill(monitor).count()):
        return Backlog(0, None)
    now = timezone.now()
    lately = monitor.results.filter(is_backfill=True, graded_at__gte=now - MINUTE)
    first = lately.order_by("graded_at").values_list("graded_at", flat=True).first()
    return Backlog(left, (now - first).total_seconds() * left / lately.count() if first else None)
