from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.overview.sample.removal import remove_sample


@workspace_access(Capability.ADMINISTER)
@require_POST
def remove(request: WorkspaceRequest) -> HttpResponse:
    if request.workspace.is_sample:
        remove_sample(actor=request.actor, workspace=request.workspace)
        messages.success(request, f"Removed {request.workspace.name}.")
    else:
        messages.error(request, "Only the sample workspace can be removed.")
    return redirect("home")
