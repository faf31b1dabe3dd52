from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods

from apps.accounts import audit, services
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.forms import NameForm, OrganizationForm
from apps.accounts.models import Capability, Organization
from apps.core.forms import posted_to


@workspace_access()
@require_GET
def start(request: WorkspaceRequest) -> HttpResponse:
    """The first page that the member may open, or why there is none."""
    if request.actor.can(Capability.READ):
        return redirect("overview:home", request.workspace.slug)
    if request.actor.can(Capability.REVIEW):
        return redirect("feedback:mine", request.workspace.slug)
    return render(request, "accounts/start.html")


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def general(request: WorkspaceRequest) -> HttpResponse:
    actor, workspace = request.actor, request.workspace
    copy = Organization.objects.get(id=actor.organization.id)
    organization = OrganizationForm(**posted_to(request, "organization"), instance=copy)
    this = NameForm(**posted_to(request, "this_workspace"), initial={"name": workspace.name})
    new = NameForm(**posted_to(request, "new_workspace"))
    if organization.is_valid():
        services.change(actor=actor, thing=actor.organization, **organization.cleaned_data)
    elif this.is_valid():
        services.change(actor=actor, thing=workspace, **this.cleaned_data)
    elif new.is_valid():
        workspace = services.create_workspace(organization=actor.organization, **new.cleaned_data)
        audit.record(actor, "workspace.created", workspace.name)
        messages.success(request, f"Created {workspace.name}. You are in it now.")
        return redirect("accounts:general", workspace.slug)
    else:
        forms = {"organization": organization, "this_workspace": this, "new_workspace": new}
        return render(request, "accounts/general.html", {"forms": forms})
    messages.success(request, "Saved.")
    return redirect("accounts:general", workspace.slug)
