from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.core.models import Operation
from apps.core.operations import stop_operation
from apps.core.pages import render_page


@workspace_access()
@require_http_methods(["GET", "POST"])
def progress(request: WorkspaceRequest, operation_id: UUID) -> HttpResponse:
    """Posting stops the work."""
    visible = Operation.objects.filter(workspace_id=request.workspace.id).defer("arguments")
    if not request.actor.administers:
        visible = visible.filter(user_id=request.user.id)
    operation = get_object_or_404(visible, id=operation_id)
    if request.method == "POST":
        stop_operation(operation)
        return redirect(request.path)
    return render_page(request, "accounts/operation.html", {"operation": operation}, "progress")
