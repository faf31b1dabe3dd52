from collections.abc import Iterable

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.accounts.actors import Actor
from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.feedback.models import Queue, Rating, Scorecard
from apps.traces.reach import Reach


def scorecards(actor: Actor, workspaces: Iterable[Workspace]) -> QuerySet[Scorecard]:
    """The workspaces' own and the organization's."""
    return actor.organization.scorecards.filter(Q(workspace=None) | Q(workspace__in=workspaces))


def offered(workspace: Workspace, skill_names: Iterable[str]) -> QuerySet[Scorecard]:
    """Those for an answer that used these skills."""
    found = Scorecard.objects.filter(
        Q(workspace=None) | Q(workspace=workspace),
        Q(skills=None) | Q(skills__name__in=skill_names),
        organization_id=workspace.organization_id,
        is_active=True,
    )
    return found.distinct().order_by("name")


def queues(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Queue]:
    return Queue.objects.within(workspaces).filter(archived_at=None)


def within_reach(reach: Reach) -> Q:
    """For rows about an answer: what was said of a chat is as private as the chat."""
    if reach.is_whole:
        return Q()
    return Q(attempt__isnull=False) | Q(Exists(reach.turns().filter(id=OuterRef("turn_id"))))


def ratings(reach: Reach) -> QuerySet[Rating]:
    """Submitted ones. One answer may be in several queues: see `latest_by_each`."""
    submitted = Rating.objects.within(reach.workspaces).filter(state=Rating.State.SUBMITTED)
    return submitted.filter(within_reach(reach))


def latest_by_each(found: QuerySet[Rating]) -> QuerySet[Rating]:
    """A reviewer's last word on each answer. The order is fixed."""
    names = ("turn_id", "attempt_id", "reviewer_id")
    return found.order_by(*names, "-submitted_at").distinct(*names)
