from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core import stored_files
from apps.core.forms import posted
from apps.core.pages import go_to, query_number, render_page
from apps.core.paging import keyset_page
from apps.datasets import exporting, history, selectors, services, tagging
from apps.datasets.forms import DatasetForm
from apps.datasets.models import Dataset


def get_dataset(request: WorkspaceRequest, dataset_id: UUID) -> Dataset:
    return selectors.datasets(request.workspace).find(dataset_id)


def frame(dataset: Dataset) -> dict[str, Any]:
    """What the heading, the tabs and the bar of unsaved changes need."""
    return {
        "dataset": dataset,
        "workflows": lambda: tagging.workflows_of(dataset),
        "changes": selectors.unsaved_changes(dataset),
    }


@workspace_access(Capability.READ)
@require_GET
def dataset_list(request: WorkspaceRequest) -> HttpResponse:
    archived = Dataset.objects.within(request.workspace).exclude(archived_at=None)
    shown = archived if "archived" in request.GET else selectors.datasets(request.workspace)
    found = selectors.with_saved_size(shown).select_related("agent_link__agent")
    tagged = tagging.page_filter(request.actor, request.workspace, request.GET.get("workflow", ""))
    found = found.filter(tagged, name__icontains=request.GET.get("q", ""))
    found = found.prefetch_related(tagging.their_workflows())
    page = keyset_page(found, order=["-id"], cursor=request.GET.get("cursor"))
    return render_page(
        request, "datasets/list.html", {"page": page, "archived": archived.count}, "results"
    )


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def describe(request: WorkspaceRequest, dataset_id: UUID | None = None) -> HttpResponse:
    dataset = get_dataset(request, dataset_id) if dataset_id else None
    form = DatasetForm(
        posted(request),
        workflows=tagging.offered(request.actor, request.workspace),
        initial=dataset and {"workflows": tagging.workflows_of(dataset), **vars(dataset)},
    )
    if not form.is_valid():
        return render(request, "datasets/form.html", {"form": form, "dataset": dataset})
    if dataset:
        if (chosen := form.cleaned_data.pop("workflows", None)) is not None:
            tagging.set_workflows(dataset=dataset, chosen=chosen)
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


@workspace_access(Capability.WRITE)
@require_POST
def unarchive(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    services.unarchive_dataset(dataset=Dataset.objects.within(request.workspace).find(dataset_id))
    return go_to(request, "datasets:detail", request.workspace.slug, dataset_id)


@workspace_access(Capability.WRITE)
@require_POST
def duplicate(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    copy = history.duplicate(dataset=get_dataset(request, dataset_id), owner=request.user)
    messages.success(request, "This is the copy.")
    return go_to(request, "datasets:detail", request.workspace.slug, copy.id)


@workspace_access(Capability.READ)
@require_GET
def export(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponseBase:
    format = request.GET.get("format", "")
    return exporting.export(
        actor=request.actor,
        dataset=get_dataset(request, dataset_id),
        version=query_number(request, "version") or None,
        format=format if format in exporting.FORMATS else "csv",
    )


@workspace_access(Capability.READ)
@require_GET
def download_file(request: WorkspaceRequest, file_id: UUID) -> HttpResponseBase:
    return stored_files.as_download([request.workspace.id], file_id, request.GET.get("name", ""))
