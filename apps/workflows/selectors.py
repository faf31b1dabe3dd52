from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

from django.db.models import Q
from django.http import Http404

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.workflows.models import Workflow


def workflows(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Workflow]:
    return Workflow.objects.within(workspaces).filter(archived_at=None)


def named(workspaces: Workspace | Iterable[Workspace], given: str) -> list[Workflow]:
    """By id or name. Several workspaces may each have one of that name."""
    wanted = Q(name__iexact=given.strip())
    with suppress(ValueError):
        wanted |= Q(id=UUID(given))
    if found := list(workflows(workspaces).filter(wanted)):
        return found
    raise Http404(f"There is no workflow “{given[:100]}”.")
