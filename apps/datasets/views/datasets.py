from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import posted
from apps.core.pages import go_to, render_page
from apps.core.paging import keyset_page
from apps.datasets import selectors, services
from apps.datasets.forms import DatasetForm, VersionForm
from apps.datasets.models import Dataset
from apps.grading.definitions import parse_definitions


def get_dataset(request: WorkspaceRequest, dataset_id: UUID) -> Dataset:
    return selectors.datasets(request.workspace).find(dataset_id)


def frame(dataset: Dataset) -> dict[str, Any]:
    """What the heading, the tabs and the bar of unsaved changes need."""
    return {
        "dataset": dataset,
        "changes": selectors.unsaved_changes(dataset),
        "task_count": selectors.draft_tasks(dataset).count(),
    }


@workspace_access(Capability.READ)
@require_GET
def dataset_list(request: WorkspaceRequest) -> HttpResponse:
    found = selectors.with_saved_size(selectors.datasets(request.workspace))
    found = found.filter(name__icontains=request.GET.get("q", ""))
    page = keyset_page(found, order=["-id"], cursor=request.GET.get("cursor"))
    return render_page(request, "datasets/list.html", {"page": page}, "results")


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def describe(request: WorkspaceRequest, dataset_id: UUID | None = None) -> HttpResponse:
    dataset = get_dataset(request, dataset_id) if dataset_id else None
    form = DatasetForm(posted(request), initial=vars(dataset) if dataset else None)
    if not form.is_valid():
        return render(request, "datasets/form.html", {"form": form, "dataset": dataset})
    if dataset:
        services.describe_dataset(dataset=dataset, **form.cleaned_data)
    else:
        dataset = services.create_dataset(
            workspace=request.workspace, owner=request.user, **form.cleaned_data
        )
    return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)


@workspace_access(Capability.WRITE)
@require_POST
def archive(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    services.archive_dataset(actor=request.actor, dataset=dataset)
    messages.success(request, f"Archived {dataset.name}.")
    return go_to(request, "datasets:list", request.workspace.slug)


@workspace_access(Capability.READ)
@require_GET
def versions(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    saved = dataset.versions.select_related("author")
    page = keyset_page(saved, order=["-number"], cursor=request.GET.get("cursor"))
    return render(request, "datasets/versions.html", frame(dataset) | {"page": page})


@workspace_access(Capability.READ)
@require_GET
def review(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    page = keyset_page(
        selectors.changed_in_draft(dataset),
        order=selectors.TASK_ORDER,
        cursor=request.GET.get("cursor"),
    )
    retired = selectors.retired_in_draft(dataset).filter(task_id__in=[t.task_id for t in page])
    before = {task.task_id: task for task in retired}
    saved = selectors.latest_version(dataset)
    context = {
        "page": page,
        "pairs": [(before.get(t.task_id), None if t.until_version else t) for t in page],
        "criteria_before": parse_definitions(saved.criteria if saved else []),
        "criteria_after": parse_definitions(dataset.draft_criteria),
    }
    return render(request, "datasets/review.html", frame(dataset) | context)


@workspace_access(Capability.WRITE)
@require_POST
def save(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset, form = get_dataset(request, dataset_id), VersionForm(request.POST)
    try:
        if not form.is_valid():
            raise ValidationError("A version's message has at most 500 characters.")
        version = services.save_version(dataset=dataset, author=request.user, **form.cleaned_data)
        messages.success(request, f"Saved version {version.number}.")
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)


@workspace_access(Capability.WRITE)
@require_POST
def discard(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    services.discard_draft(actor=request.actor, dataset=dataset)
    messages.success(request, "Discarded the unsaved changes.")
    return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)
