"""Removing the sample workspace. It vanishes at once, and a tick deletes it when it is quiet."""

from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models.functions import Now
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Deployment, Organization, User, Workspace
from apps.accounts.services import set_switches, switches
from apps.core import keeping, unused_files
from apps.core.locks import alone
from apps.core.models import Operation, Upload
from apps.core.operations import stop_operation
from apps.core.uploads import delete_uploads
from apps.grading.models import CriterionRevision
from apps.monitors.models import Monitor, Result
from apps.overview.sample.prices import remove_prices
from apps.runs.models import Grade, Run
from apps.runs.services import stop_run
from apps.traces.models import Label, Rollup, Session
from apps.traces.removal import remove_sessions

# A request that began before the removal, such as a chat, may store its trace this much later.
LATE_WRITES = timedelta(hours=1)


@transaction.atomic
def remove_sample(*, actor: Actor, workspace: Workspace) -> None:
    set_switches(sample_removed_at=timezone.now(), removed_sample_id=workspace.id)
    audit.record(actor, "workspace.removed", workspace.name)


def delete_removed_sample() -> None:
    deployment = switches()
    if not (deployment.removed_sample_id and deployment.sample_removed_at):
        return
    with alone("removed sample") as is_alone:
        workspace = Workspace.objects.filter(id=deployment.removed_sample_id).first()
        if not is_alone or (workspace and not _stop_work(workspace)):
            return
        _delete_what_no_key_ties(deployment.removed_sample_id)
        if workspace:
            _delete(workspace)
        elif timezone.now() - deployment.sample_removed_at > LATE_WRITES:
            Deployment.objects.update(removed_sample_id=None)


def _stop_work(workspace: Workspace) -> bool:
    """Whether the workers have let go of it."""
    Monitor.objects.within(workspace).update(is_paused=True)
    runs = Run.objects.within(workspace).filter(finished_at=None)
    for run in runs.all():
        stop_run(run=run)
    are_idle = []
    for each in Operation.objects.filter(workspace_id=workspace.id):
        stop_operation(each)
        with alone(each.id) as is_idle:
            are_idle.append(is_idle)
    grading = Result.objects.filter(
        monitor__workspace=workspace, state=Result.State.WAITING, leased_until__gt=Now()
    )
    return all(are_idle) and not (runs.exists() or grading.exists())


def _delete_what_no_key_ties(workspace_id: UUID) -> None:
    for _ in remove_sessions(Session.objects.filter(workspace_id=workspace_id)):
        pass
    for model in (Label, Rollup, Operation):
        model.objects.filter(workspace_id=workspace_id).delete()
    delete_uploads(Upload.objects.filter(workspace_id=workspace_id))
    unused_files.remove_all(workspace_id)


@transaction.atomic
def _delete(workspace: Workspace) -> None:
    workspace.delete()
    User.objects.filter(is_program=True).delete()
    remove_prices(workspace.organization)
    _delete_unused_criteria(workspace.organization)
    keeping.forget_all()


def _delete_unused_criteria(organization: Organization) -> None:
    """Not while a run is going, since it may hold a criterion that has graded nothing yet."""
    with connection.cursor() as cursor:  # A run that starts now waits, then stores its own again.
        cursor.execute(f"LOCK {CriterionRevision._meta.db_table} IN EXCLUSIVE MODE")
    if not Run.objects.filter(workspace__organization=organization, finished_at=None).exists():
        used = Grade.objects.values("criterion").distinct()
        CriterionRevision.objects.filter(organization=organization).exclude(id__in=used).delete()
