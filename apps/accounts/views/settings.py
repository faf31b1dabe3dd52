from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from apps.accounts import keys, services
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.forms import KeyForm, NameForm
from apps.accounts.models import Capability, Organization, Workspace
from apps.core.forms import errors_on, posted


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def general(request: WorkspaceRequest) -> HttpResponse:
    organization = request.actor.organization
    named: dict[str, Organization | Workspace | None] = {
        "organization": organization,
        "this_workspace": request.workspace,
        "new_workspace": None,
    }
    forms = {}
    for prefix, thing in named.items():
        data = request.POST if f"{prefix}-name" in request.POST else None
        form = forms[prefix] = NameForm(data, prefix=prefix, initial={"name": thing and thing.name})
        if not form.is_valid():
            continue
        name, workspace = form.cleaned_data["name"], request.workspace
        if thing:
            services.rename(named=thing, name=name)
        else:
            workspace = services.create_workspace(organization=organization, name=name)
        messages.success(request, f"Saved {name}.")
        return redirect("accounts:general", workspace.slug)
    return render(request, "accounts/general.html", {"forms": forms})


@workspace_access()
@require_http_methods(["GET", "POST"])
def key_list(request: WorkspaceRequest) -> HttpResponse:
    form, token = KeyForm(posted(request), owner=request.actor), None
    if form.is_valid():
        with errors_on(form):
            token = keys.create_key(
                owner=request.actor, workspace=request.workspace, **form.cleaned_data
            )
            form = KeyForm(None, owner=request.actor)
    context = {"form": form, "token": token, "keys": keys.keys_managed_by(request.actor)}
    return render(request, "accounts/keys.html", context)


@workspace_access()
@require_POST
def revoke_key(request: WorkspaceRequest, key_id: UUID) -> HttpResponse:
    key = get_object_or_404(keys.keys_managed_by(request.actor), id=key_id)
    keys.revoke_key(key=key)
    messages.success(request, f"Revoked {key.name}.")
    return redirect("accounts:keys", request.workspace.slug)
