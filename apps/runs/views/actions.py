"""The buttons of a run's page."""

from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_GET, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_as_messages
from apps.core.pages import go_to
from apps.runs import baselines, reopening, selectors, services
from apps.runs.formats import exporting
from apps.runs.forms import ReopeningForm


@workspace_access(Capability.WRITE)
@require_POST
def stop(request: WorkspaceRequest, run_id: UUID) -> HttpResponse:
    run = selectors.runs(request.workspace).find(run_id)
    services.stop_run(run=run)
    return go_to(request, "runs:detail", request.workspace.slug, run.id)


@workspace_access(Capability.WRITE)
@require_POST
def reopen(request: WorkspaceRequest, run_id: UUID, action: reopening.Action) -> HttpResponse:
    run, form = selectors.runs(request.workspace).find(run_id), ReopeningForm(request.POST)
    with errors_as_messages(request):
        if not form.is_valid():
            raise ValidationError(f"The spend cap is not valid. {form.errors['max_cost'][0]}")
        options = reopening.Reopening(max_cost_usd=form.cleaned_data["max_cost"])
        if action(run=run, options=options) == 0:
            messages.info(request, "This run has no errors to retry.")
    return go_to(request, "runs:detail", request.workspace.slug, run.id)


@workspace_access(Capability.WRITE)
@require_POST
def pin(request: WorkspaceRequest, run_id: UUID) -> HttpResponse:
    run = selectors.runs(request.workspace).find(run_id)
    with errors_as_messages(request):
        baselines.set_pinned(actor=request.actor, run=run, is_pinned="unpin" not in request.POST)
    return go_to(request, "runs:detail", request.workspace.slug, run.id)


@workspace_access(Capability.READ)
@require_GET
def export(request: WorkspaceRequest, run_id: UUID) -> HttpResponseBase:
    run = selectors.runs(request.workspace).find(run_id)
    return exporting.export(actor=request.actor, run=run, format=request.GET.get("format", "csv"))
