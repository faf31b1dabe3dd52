from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from apps.accounts import keys
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.forms import KeyForm
from apps.accounts.models import Capability
from apps.core.forms import errors_on, posted
from apps.core.paging import keyset_page


@workspace_access()
@require_http_methods(["GET", "POST"])
def key_list(request: WorkspaceRequest) -> HttpResponse:
    actor = request.actor
    form, token = KeyForm(posted(request), actor=actor, here=request.workspace), None
    # A page that asks for a key names what that key must do.
    form.initial["capabilities"] = [Capability.READ, *request.GET.getlist("may")]
    if form.is_valid():
        with errors_on(form):
            owner = form.cleaned_data.get("owner")
            token = keys.create_key(
                actor=actor, workspace=form.chosen_workspace(), spec=form.spec(), owner=owner
            )
            form = KeyForm(None, actor=actor, here=request.workspace)
    page = keyset_page(keys.keys_managed_by(actor), order=["-id"], cursor=request.GET.get("cursor"))
    return render(request, "accounts/keys.html", {"form": form, "token": token, "page": page})


@workspace_access()
@require_POST
def revoke_key(request: WorkspaceRequest, key_id: UUID) -> HttpResponse:
    key = get_object_or_404(keys.keys_managed_by(request.actor), id=key_id)
    keys.revoke_key(actor=request.actor, key=key)
    messages.success(request, f"Revoked {key.name}.")
    return redirect("accounts:keys", request.workspace.slug)
