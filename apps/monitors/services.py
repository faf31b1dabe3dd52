from collections.abc import Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.errors import ApiError
from apps.core.locks import lock_keys
from apps.core.models import Operation
from apps.feedback import filling
from apps.feedback.models import Queue
from apps.grading import library
from apps.monitors import delivery, selectors, targeting
from apps.monitors.checks import plan_of, set_channels
from apps.monitors.criteria import criteria_of
from apps.monitors.models import Binding, Monitor, Target
from apps.monitors.schemas import MonitorFile
from apps.monitors.trial import Trial, try_monitor
from apps.traces.models import Label, Turn
from apps.traces.periods import Period
from apps.traces.renaming import rename_labels

READS_TOO_LITTLE = "A monitor grades everyone's chats, so it takes a role that reads all traces."
AUDITED = set(MonitorFile.model_fields) | {"webhook_host"}


class StaleRevisionError(ApiError):
    def __init__(self, current: int) -> None:
        message = (
            f"Someone else changed this monitor, now at revision {current}. Nothing was saved."
        )
        super().__init__(409, message, "MONITOR_CHANGED")
        self.current = current


def may_change(actor: Actor) -> bool:
    return actor.can_write and actor.reads_all_traces


def _locked(monitor: Monitor) -> Monitor:
    # The library's lock, so that no entry goes or changes between the check and the binding.
    lock_keys([monitor.workspace.organization_id.int])
    return selectors.monitors(monitor.workspace).find(monitor.id)


def _terms(monitor: Monitor) -> dict[str, Any]:
    (stored,) = selectors.described(selectors.monitors(monitor.workspace).filter(id=monitor.id))
    return stored.model_dump(mode="json", include=AUDITED)


def _apply(actor: Actor, monitor: Monitor, file: MonitorFile) -> None:
    plan = plan_of(actor, monitor, file)
    set_channels(actor, monitor, file.webhook_url, file.emails)
    monitor.name, monitor.pass_mark = file.name, file.pass_mark
    monitor.definitions = [each.as_json() for each in plan.own]
    monitor.judge_model, monitor.daily_cap = plan.judge_model, file.daily_cap_usd
    monitor.problem, monitor.retry_at = "", None
    monitor.save()
    monitor.targets.all().delete()
    monitor.bindings.all().delete()
    Target.objects.bulk_create(plan.targets)
    Binding.objects.bulk_create(plan.bindings)


@transaction.atomic
def create_monitor(*, actor: Actor, monitor: Monitor, file: MonitorFile) -> Monitor:
    lock_keys([actor.organization.id.int])
    monitor.created_by = actor.user
    _apply(actor, monitor, file)
    audit.record(actor, "monitor.created", monitor.name, after=_terms(monitor))
    return monitor


@transaction.atomic
def update_monitor(*, actor: Actor, monitor: Monitor, file: MonitorFile, revision: int) -> Monitor:
    monitor = _locked(monitor)
    if revision != monitor.revision:
        raise StaleRevisionError(monitor.revision)
    before, webhook = _terms(monitor), monitor.encrypted_webhook
    monitor.revision += 1
    _apply(actor, monitor, file)
    if monitor.name != before["name"]:
        rename_labels([monitor.workspace], Label.Kind.MONITOR, monitor)
    # The host alone would hide a move to another channel of the same service.
    moved = {"webhookChanged": True} if webhook != monitor.encrypted_webhook else {}
    audit.record(
        actor, "monitor.changed", monitor.name, before=before, after=_terms(monitor) | moved
    )
    return monitor


@transaction.atomic
def set_paused(*, actor: Actor, monitor: Monitor, is_paused: bool) -> Monitor:
    monitor = _locked(monitor)
    if monitor.is_paused != is_paused:
        audit.record(actor, "monitor.paused" if is_paused else "monitor.resumed", monitor.name)
    monitor.is_paused, monitor.problem, monitor.retry_at = is_paused, "", None
    monitor.save(update_fields=["is_paused", "problem", "retry_at"])
    return monitor


@transaction.atomic
def archive_monitor(*, actor: Actor, monitor: Monitor) -> Monitor:
    """Its grades stay on their traces."""
    monitor = _locked(monitor)
    audit.record(actor, "monitor.archived", monitor.name, before=_terms(monitor))
    monitor.archived_at, monitor.encrypted_webhook = timezone.now(), ""
    monitor.problem, monitor.retry_at = "", None
    monitor.save()
    monitor.bindings.all().delete()
    monitor.alerts.update(retry_at=None)
    return monitor


@transaction.atomic
def stop_backfill(*, actor: Actor, monitor: Monitor) -> None:
    targeting.stop_backfill(monitor)
    audit.record(actor, "monitor.backfill_stopped", monitor.name)


def try_file(*, actor: Actor, monitor: Monitor, file: MonitorFile) -> Trial:
    plan = plan_of(actor, monitor, file)
    return try_monitor(
        workspace=monitor.workspace,
        criteria=plan.criteria,
        judge_model=plan.judge_model,
        pass_mark=file.pass_mark,
        targets=plan.targets,
    )


def send_test_alert(
    *, actor: Actor, monitor: Monitor, webhook_url: str | None, emails: Sequence[str]
) -> str:
    """To channels that need not be saved yet. Returns what went wrong, if anything."""
    set_channels(actor, monitor, webhook_url, emails)
    channels = {"webhookHost": selectors.webhook_host(monitor), "emails": monitor.emails}
    if any(channels.values()):
        audit.record(actor, "monitor.alert_tested", monitor.name, after=channels)
    return delivery.send_test(monitor)


def send_sample(
    *, actor: Actor, monitor: Monitor, period: Period, queue: Queue, count: int
) -> int | Operation:
    """Passes and failures alike, so that their ratings can correct the pass rate."""
    graded = selectors.results([monitor], period.since, period.until).filter(
        state__in=selectors.GRADED
    )
    new = graded.exclude(
        turn__in=queue.items.filter(is_random=True).exclude(turn=None).values("turn")
    )
    drawn = list(new.order_by("?").values_list("turn_id", flat=True)[:count])
    turns = Turn.objects.filter(id__any=drawn)
    return filling.add_turns(actor=actor, queue=queue, turns=turns, is_random=True)


def share_judge(*, actor: Actor, monitor: Monitor, name: str) -> library.AnyJudge:
    """Its match in the library, where judges are tied from. A copy goes there if there is none."""
    model, organization = monitor.judge_model, actor.organization
    judge = next((each for each in criteria_of(monitor) if each.name == name), None)
    if not isinstance(judge, library.AnyJudge):
        raise ValidationError("The monitor no longer has that judge.")
    for _, shared in library.judges(organization):
        if shared.fingerprint(model) == judge.fingerprint(model):
            return shared
    own = {"name": library.free_name(organization, name), "model": judge.model or model}
    library.save(actor=actor, definition=(copy := judge.model_copy(update=own)))
    return copy
