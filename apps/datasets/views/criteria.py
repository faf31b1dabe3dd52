"""The criteria of a dataset, or with `task_id` those of one task."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to
from apps.datasets import selectors, services
from apps.datasets.models import Dataset, Revision
from apps.datasets.views.datasets import frame, get_dataset
from apps.grading import library
from apps.grading.definitions import parse_definition, parse_definitions
from apps.grading.forms import SharableCriterionForm


def _owner(
    request: WorkspaceRequest, dataset_id: UUID | None = None, task_id: UUID | None = None
) -> tuple[Dataset, Revision | None]:
    if task_id:
        task = selectors.get_task(request.workspace, task_id)
        return task.dataset, task
    assert dataset_id
    return get_dataset(request, dataset_id), None


def _named(dataset: Dataset, task: Revision | None, name: str) -> dict[str, Any] | None:
    stored = (
        selectors.get_task(dataset.workspace, task.task_id).criteria
        if task
        else dataset.draft_criteria
    )
    return next((each for each in stored if each["name"] == name), None)


def _stamp(criterion: dict[str, Any] | None) -> str:
    return parse_definition(criterion).digest() if criterion else ""


def _back(request: WorkspaceRequest, dataset: Dataset, task: Revision | None) -> HttpResponse:
    if task:
        return go_to(request, "datasets:task", request.workspace.slug, task.task_id)
    return go_to(request, "datasets:criteria", request.workspace.slug, dataset.id)


@workspace_access(Capability.READ)
@require_GET
def criterion_list(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    with_own = selectors.draft_tasks(dataset).exclude(criteria=[])
    context = {
        "criteria": parse_definitions(dataset.draft_criteria),
        "tasks_with_own": with_own[: selectors.READ_AT_ONCE].count(),
        "most_counted": selectors.READ_AT_ONCE,
    }
    return render(request, "datasets/criteria.html", frame(dataset) | context)


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def edit_criterion(request: WorkspaceRequest, **owner: UUID) -> HttpResponse:
    dataset, task = _owner(request, **owner)
    name = request.GET.get("name", "")
    existing = _named(dataset, task, name)
    organization = request.actor.organization
    # The entry may be gone by the time that the form is sent, which must not lose the copy.
    key = request.GET.get("from", "") if request.method == "GET" else ""
    initial = existing or library.copy_of(organization, key)
    form = SharableCriterionForm(posted(request), initial=initial)
    seen = _stamp(existing)
    if form.is_valid():
        with errors_on(form), transaction.atomic():
            services.lock(dataset)
            if request.POST.get("seen", seen) != _stamp(_named(dataset, task, name)):
                raise services.EditConflictError("criterion")
            services.put_criterion(
                dataset=dataset,
                task_id=owner.get("task_id"),
                replacing=name,
                definition=form.definition(),
            )
            if form.cleaned_data["share"]:
                library.save(actor=request.actor, definition=form.definition())
            return _back(request, dataset, task)
    context = {
        "form": form,
        "task": task,
        "existing": existing,
        "seen": seen,
        "library": [] if existing else library.entries(organization),
    }
    return render(request, "datasets/criterion_form.html", frame(dataset) | context)


@workspace_access(Capability.WRITE)
@require_POST
def remove_criterion(request: WorkspaceRequest, **owner: UUID) -> HttpResponse:
    dataset, task = _owner(request, **owner)
    services.put_criterion(
        dataset=dataset,
        task_id=owner.get("task_id"),
        replacing=request.POST.get("name", ""),
        definition=None,
    )
    return _back(request, dataset, task)
