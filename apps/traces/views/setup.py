from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import UploadForm, errors_on, posted
from apps.core.pages import go_to
from apps.traces import intake, removal
from apps.traces.forms import PolicyForm
from apps.traces.policy import policy_of, save_policy


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def import_file(request: WorkspaceRequest) -> HttpResponse:
    form = UploadForm(posted(request), request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            upload = form.store(request.workspace.id)
            started = intake.start_import(
                workspace=request.workspace, user=request.user, upload=upload
            )
            return go_to(request, "accounts:operation", request.workspace.slug, started.id)
    return render(request, "traces/import.html", {"form": form})


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def policy(request: WorkspaceRequest) -> HttpResponse:
    form, at_risk = PolicyForm(posted(request), instance=policy_of(request.workspace)), 0
    if form.is_valid():
        days = form.cleaned_data["retention_days"]
        if (
            days
            and "retention_days" in form.changed_data
            and request.POST.get("confirmed") != str(days)
        ):
            at_risk = removal.expired(request.workspace.id, days).count()
        if not at_risk:
            save_policy(actor=request.actor, policy=form.instance)
            messages.success(request, "Saved. Masking applies to spans that arrive from now on.")
            return go_to(request, "traces:policy", request.workspace.slug)
    return render(request, "traces/policy.html", {"form": form, "at_risk": at_risk})
