from pathlib import PurePath
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core import uploads
from apps.core.forms import UploadForm, errors_on, posted
from apps.core.pages import go_to, render_page
from apps.core.text import counted
from apps.datasets import importing, services
from apps.datasets.forms import ImportForm
from apps.datasets.views.datasets import get_dataset


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def choose_file(request: WorkspaceRequest, dataset_id: UUID | None = None) -> HttpResponse:
    dataset = get_dataset(request, dataset_id) if dataset_id else None
    form = UploadForm(posted(request), request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            upload = form.store(request.workspace.id)
            ids = [dataset.id, upload.id] if dataset else [upload.id]
            return go_to(request, "datasets:confirm_import", request.workspace.slug, *ids)
    return render(request, "datasets/import.html", {"form": form, "dataset": dataset})


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def confirm_import(
    request: WorkspaceRequest, upload_id: UUID, dataset_id: UUID | None = None
) -> HttpResponse:
    dataset = get_dataset(request, dataset_id) if dataset_id else None
    upload = uploads.get_upload(workspace_ids=[request.workspace.id], upload_id=upload_id)
    form = ImportForm(posted(request) or request.GET or None, dataset=dataset)
    form.initial["name"] = PurePath(upload.name).stem[:200]
    if request.method == "POST" and form.is_valid():
        with errors_on(form), transaction.atomic(), upload.file.open("rb") as file:
            target = dataset or services.create_dataset(
                workspace=request.workspace, owner=request.user, name=form.cleaned_data["name"]
            )
            report = importing.import_tasks(
                dataset=target,
                file=file,
                choice=form.choice(),
                replace=form.cleaned_data.get("mode") == "replace",
            )
            messages.success(request, f"Imported {counted(report.rows, 'task')} into the draft.")
            return go_to(request, "datasets:detail", request.workspace.slug, target.id)
    with upload.file.open("rb") as file:
        preview = importing.preview(file, form.choice())
    form.offer(preview)
    context = {"form": form, "dataset": dataset, "upload": upload, "preview": preview}
    return render_page(request, "datasets/confirm_import.html", context, "preview")
