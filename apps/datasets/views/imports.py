from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core import uploads
from apps.core.forms import UploadForm, errors_on, posted
from apps.core.models import Upload
from apps.core.pages import go_to, render_page
from apps.datasets import import_jobs, previewing, selectors
from apps.datasets.files.columns import CONTEXT_NAMES, FILE_NAMES, plain
from apps.datasets.files.promptfoo import is_promptfoo
from apps.datasets.forms import ImportForm
from apps.datasets.models import Dataset
from apps.datasets.schemas import ImportIn
from apps.datasets.views.datasets import get_dataset

IMPORTED_AT_ONCE = 4 * 1024**2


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
    is_final = request.method == "POST"
    form = ImportForm(request.POST if is_final else request.GET, dataset=dataset, is_final=is_final)
    form.initial.setdefault("name", upload.name.partition(".")[0][:200] or upload.name[:200])
    if form.is_valid():
        with errors_on(form):
            return _import(request, upload, dataset, form)
    with upload.file.open("rb") as file:
        preview = previewing.preview(file, form.choice(), request.workspace.id)
    form.offer(preview)
    context = {
        "form": form,
        "dataset": dataset,
        "unsaved": dataset and selectors.unsaved_changes(dataset),
        "upload": upload,
        "preview": preview,
        "other_columns": _other_columns(preview),
    }
    return render_page(request, "datasets/confirm_import.html", context, "preview")


def _other_columns(preview: previewing.Preview) -> list[str]:
    """Those that the agent could be given too."""
    if not (chosen := preview.chosen) or is_promptfoo(preview.columns):
        return []
    taken = set(map(plain, (chosen.prompt, chosen.golden or "", *CONTEXT_NAMES, *FILE_NAMES)))
    return [each for each in preview.columns if plain(each) not in taken and each[:1] != "_"]


def _import(
    request: WorkspaceRequest, upload: Upload, dataset: Dataset | None, form: ImportForm
) -> HttpResponse:
    choice, slug = form.choice(), request.workspace.slug
    given = ImportIn(
        upload_id=upload.id,
        name=form.cleaned_data.get("name"),
        dataset_id=dataset.id if dataset else None,
        replace=form.cleaned_data.get("mode") == "replace",
        skip_bad_rows="skip_bad_rows" in request.POST,
        prompt_column=choice.prompt,
        golden_column=choice.golden,
        input_columns=list(choice.inputs),
        sheet=choice.sheet,
    )
    job: dict[str, Any] = {
        "workspace": request.workspace,
        "user": request.user,
        "upload": upload,
        "given": given,
    }
    if upload.file.size > IMPORTED_AT_ONCE:
        kept = request.POST.copy()
        kept.pop("csrfmiddlewaretoken", None)
        started = import_jobs.start_import(**job, back=f"{request.path}?{kept.urlencode()}")
        return go_to(request, "accounts:operation", slug, started.id)
    target, imported = import_jobs.import_upload(**job)
    messages.success(request, import_jobs.summary_of(imported))
    return go_to(request, "datasets:detail", slug, target.id)
