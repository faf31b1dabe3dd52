from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_as_messages, errors_on, posted
from apps.core.pages import go_to
from apps.grading import library
from apps.grading.forms import GatingCriterionForm
from apps.grading.models import LibraryCriterion


def _get_entry(request: WorkspaceRequest, criterion_id: UUID) -> LibraryCriterion:
    return get_object_or_404(request.actor.organization.library_criteria, id=criterion_id)


@workspace_access(Capability.READ)
@require_GET
def library_list(request: WorkspaceRequest) -> HttpResponse:
    entries = library.entries(request.actor.organization)
    return render(request, "grading/library.html", {"entries": entries})


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def edit_entry(request: WorkspaceRequest, criterion_id: UUID | None = None) -> HttpResponse:
    entry = _get_entry(request, criterion_id) if criterion_id else None
    key = request.GET.get("from", "")
    initial = entry.definition if entry else library.copy_of(request.actor.organization, key)
    form = GatingCriterionForm(posted(request), initial=initial)
    if form.is_valid():
        with errors_on(form):
            library.save(actor=request.actor, definition=form.definition(), replacing=criterion_id)
            return go_to(request, "grading:library", request.workspace.slug)
    return render(request, "grading/entry_form.html", {"form": form, "entry": entry})


@workspace_access(Capability.WRITE)
@require_POST
def remove_entry(request: WorkspaceRequest, criterion_id: UUID) -> HttpResponse:
    with errors_as_messages(request):
        library.remove(actor=request.actor, entry=_get_entry(request, criterion_id))
    return go_to(request, "grading:library", request.workspace.slug)
