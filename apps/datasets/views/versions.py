from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_as_messages
from apps.core.pages import go_to, query_number
from apps.core.paging import PAGE_SIZE, keyset_page
from apps.core.text import as_text
from apps.core.word_diff import word_diff
from apps.datasets import history, services
from apps.datasets.forms import VersionForm
from apps.datasets.models import Revision
from apps.datasets.views.datasets import frame, get_dataset
from apps.grading.definitions import parse_definitions

SHOWN_FIELDS = {
    "earlier_messages": "Earlier messages",
    "prompt": "Prompt",
    "golden": "Expected answer",
    "context": "Context",
    "metadata": "Metadata",
    "criteria": "Own criteria",
    "input_files": "Input files",
    "expected_files": "Expected files",
}


@workspace_access(Capability.READ)
@require_GET
def versions(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    saved = dataset.versions.select_related("author")
    page = keyset_page(saved, order=["-number"], cursor=request.GET.get("cursor"))
    return render(request, "datasets/versions.html", frame(dataset) | {"page": page})


@workspace_access(Capability.READ)
@require_GET
def changes(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    numbers = (
        query_number(request, name) if name in request.GET else None for name in ("from", "to")
    )
    difference = history.difference(dataset, *numbers)
    pairs, next_after = difference.page(after=query_number(request, "after"), limit=PAGE_SIZE)
    shown = [(old, new, _fields(old, new)) for old, new in pairs]
    context = {
        "difference": difference,
        "counts": difference.counts(),
        "numbers": range(dataset.draft_version, -1, -1),
        "pairs": shown,
        "next_after": next_after,
        "criteria_before": parse_definitions(difference.criteria(difference.old)),
        "criteria_after": parse_definitions(difference.criteria(difference.new)),
    }
    return render(request, "datasets/changes.html", frame(dataset) | context)


def _fields(old: Revision | None, new: Revision | None) -> list[tuple[str, str]]:
    if not (old and new):
        return []
    texts = {
        label: [as_text(getattr(each, name) or "") for each in (old, new)]
        for name, label in SHOWN_FIELDS.items()
    }
    return [
        (label, word_diff(*both))
        for label, both in texts.items()
        if both[0] != both[1] or label == "Prompt"
    ]


@workspace_access(Capability.WRITE)
@require_POST
def save(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset, form = get_dataset(request, dataset_id), VersionForm(request.POST)
    with errors_as_messages(request):
        if not form.is_valid():
            raise ValidationError("A version's message has at most 500 characters.")
        version = services.save_version(dataset=dataset, author=request.user, **form.cleaned_data)
        messages.success(request, f"Saved version {version.number}.")
    return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)


@workspace_access(Capability.WRITE)
@require_POST
def discard(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset = get_dataset(request, dataset_id)
    with errors_as_messages(request):
        services.discard_draft(actor=request.actor, dataset=dataset, seen=request.POST.get("seen"))
        messages.success(request, "Discarded the unsaved changes.")
    return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)


@workspace_access(Capability.WRITE)
@require_POST
def restore(request: WorkspaceRequest, dataset_id: UUID, number: int) -> HttpResponse:
    version = get_object_or_404(get_dataset(request, dataset_id).versions, number=number)
    with errors_as_messages(request):
        history.restore(version=version)
        messages.success(request, f"The draft now equals version {number}. Save it to run it.")
    return go_to(request, "datasets:review", request.workspace.slug, dataset_id)
