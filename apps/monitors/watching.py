"""Feeds new grades to each monitor's test for a fall, and raises its alerts."""

import hashlib

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.locks import lock_keys
from apps.grading.statistics.cusum import Change, Cusum
from apps.monitors.criteria import criteria_of
from apps.monitors.models import Alert, Monitor, Result, Watch
from apps.traces.models import Session

AT_ONCE = 5000
NEW = Q(is_watched=False, is_backfill=False, state__in=(Result.State.PASSED, Result.State.FAILED))


def watch_all() -> None:
    has_news = Exists(Result.objects.filter(NEW, monitor=OuterRef("id")))
    for monitor in Monitor.objects.filter(has_news, archived_at=None):
        watch(monitor)


def _grading_of(monitor: Monitor) -> str:
    """Whatever would move the pass rate with no change in the agents."""
    targets = monitor.targets.values_list("kind", "name", "workflow", "environment", "tag")
    parts = (
        sorted(each.model_copy(update={"name": ""}).digest() for each in criteria_of(monitor)),
        sorted(map(str, targets)),
        monitor.judge_model,
        monitor.pass_mark,
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@transaction.atomic
def watch(monitor: Monitor) -> None:
    lock_keys([monitor.id.int])
    grading = _grading_of(monitor)
    if Watch.objects.filter(monitor=monitor).exclude(grading=grading).exists():
        _start_afresh(monitor)
    stored, _ = Watch.objects.get_or_create(
        monitor=monitor, grading=grading, defaults={"state": {}}
    )
    new = monitor.results.filter(NEW).order_by("graded_at", "id")
    rows = list(new.values_list("id", "session_id", "state")[:AT_ONCE])
    # A session's turns pass or fail together, so only its first grade is evidence.
    counted = monitor.results.filter(is_watched=True, turn__session=OuterRef("id"))
    sessions = Session.objects.filter(Exists(counted), id__any={row[1] for row in rows})
    test, seen = Cusum(**stored.state), set(sessions.values_list("id", flat=True))
    for _, session_id, state in rows:
        if session_id not in seen:
            seen.add(session_id)
            if change := test.add(state == Result.State.PASSED):
                _raise(monitor, change)
    Result.objects.filter(id__any=[row[0] for row in rows]).update(is_watched=True)
    stored.state = vars(test)
    stored.save()


def _raise(monitor: Monitor, change: Change) -> None:
    channels = {"webhook": monitor.encrypted_webhook, "email": monitor.emails}
    undelivered = [name for name, given in channels.items() if given]
    monitor.alerts.create(
        kind=Alert.Kind.FELL if change.has_fallen else Alert.Kind.RECOVERED,
        baseline_rate=change.baseline_rate,
        rate=change.rate,
        sessions=change.grades,
        undelivered=undelivered,
        retry_at=timezone.now() if undelivered else None,
    )


def _start_afresh(monitor: Monitor) -> None:
    Watch.objects.filter(monitor=monitor).delete()
    last = monitor.alerts.order_by("created_at").last()
    if last and last.kind == Alert.Kind.FELL:
        monitor.alerts.create(
            kind=Alert.Kind.CLOSED, baseline_rate=last.baseline_rate, rate=last.rate, sessions=0
        )


@transaction.atomic
def accept_rate(*, actor: Actor, monitor: Monitor) -> None:
    """For a fall that is there to stay: the baseline is learnt again."""
    lock_keys([monitor.id.int])
    _start_afresh(monitor)
    audit.record(actor, "monitor.baseline_reset", monitor.name)
