"""A dataset's workflows. Anyone who reads the dataset sees their names."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import Prefetch, Q, QuerySet, prefetch_related_objects
from django.http import Http404
from pydantic import Field

from apps.accounts.actors import Actor
from apps.accounts.api_access import WorkspaceScope
from apps.accounts.models import Feature, Workspace
from apps.datasets.models import Dataset
from apps.traces.conditions import WORKFLOW, check_on
from apps.traces.filters import TraceFilter
from apps.workflows.models import Workflow
from apps.workflows.selectors import named, workflows


def _shown() -> QuerySet[Workflow]:
    found = Workflow.objects.filter(workspace__organization__workflows_enabled=True)
    return found.filter(archived_at=None).only("name").order_by("name", "id")


def their_workflows(path: str = "") -> Prefetch:  # type: ignore[type-arg]
    return Prefetch(f"{path}workflows", _shown())


def workflows_of(dataset: Dataset) -> list[Workflow]:
    prefetch_related_objects([dataset], their_workflows())
    return list(dataset.workflows.all())


def offered(actor: Actor, workspace: Workspace) -> QuerySet[Workflow]:
    """Those who may not list workflows choose among the names that datasets already show."""
    found = _shown().filter(workspace=workspace)
    return found if actor.sees_workflows else found.exclude(datasets=None)


def find(actor: Actor, workspaces: Iterable[Workspace], given: Sequence[str]) -> list[Workflow]:
    """By id or name."""
    if given:
        check_on(actor, WORKFLOW)
    return [workflow for each in given for workflow in named(workspaces, each)]


def filtered_by(wanted: TraceFilter) -> list[Workflow]:
    """The workflow that every chat of a list is in. Of several, a chat may be in any one."""
    given = wanted.values_of(WORKFLOW)
    try:
        return named(wanted.workspaces, given[0]) if len(given) == 1 else []
    except Http404:
        return []


def tagged_with(chosen: Iterable[Workflow]) -> QuerySet[Dataset, UUID]:
    return Dataset.objects.filter(workflows__in=chosen).values_list("id", flat=True)


def page_filter(actor: Actor, workspace: Workspace, given: str, dataset: str = "id") -> Q:
    """For a page's `?workflow=`. One that has since been archived finds nothing."""
    if not (given and actor.has(Feature.WORKFLOWS)):
        return Q()
    try:
        chosen = named(workspace, given)
    except Http404:
        chosen = []
    return Q((f"{dataset}__in", tagged_with(chosen)))


class WorkflowScope(WorkspaceScope):
    workflow: str | None = Field(None, description="Its id or name")

    def holds(self, actor: Actor, dataset: str = "id") -> Q:
        if not self.workflow:
            return Q()
        chosen = find(actor, self.workspaces(actor), [self.workflow])
        return Q((f"{dataset}__in", tagged_with(chosen)))


@transaction.atomic
def set_workflows(*, dataset: Dataset, chosen: Iterable[Workflow]) -> None:
    """Archived ones stay, so that restoring a workflow brings its datasets back."""
    dataset.workflows.remove(*workflows(dataset.workspace).filter(datasets=dataset))
    dataset.workflows.add(*chosen)
