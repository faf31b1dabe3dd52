from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from apps.accounts import invitations, services
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.forms import DeploymentForm, NewOrganizationForm
from apps.accounts.models import Capability, Organization, User
from apps.core.forms import errors_as_messages, posted_to


def _back(request: WorkspaceRequest) -> HttpResponse:
    return redirect("accounts:deployment", request.workspace.slug)


@workspace_access(Capability.DEPLOY)
@require_http_methods(["GET", "POST"])
def deployment(request: WorkspaceRequest) -> HttpResponse:
    switches = DeploymentForm(**posted_to(request, "switches"), instance=services.switches())
    founding = NewOrganizationForm(**posted_to(request, "organization"))
    if switches.is_valid():
        services.change(actor=request.actor, thing=services.switches(), **switches.cleaned_data)
        messages.success(request, "Saved. It holds from the next request.")
        return _back(request)
    if founding.is_valid():
        name, email = founding.cleaned_data["name"], founding.cleaned_data["owner_email"]
        path = invitations.found_organization(actor=request.actor, name=name, owner_email=email)
        return _with_link(request, name, email, path)
    return _page(request, switches=switches, founding=founding)


def _with_link(request: WorkspaceRequest, name: str, email: str, path: str) -> HttpResponse:
    is_sent = invitations.send_invitation(
        actor=request.actor, organization_name=name, email=email, path=path
    )
    return _page(request, links=[(email, request.build_absolute_uri(path), is_sent)])


def _page(request: WorkspaceRequest, **given: Any) -> HttpResponse:
    context = {
        "switches": DeploymentForm(prefix="switches", instance=services.switches()),
        "founding": NewOrganizationForm(prefix="organization"),
        "organizations": Organization.objects.annotate(size=Count("memberships")).order_by("id"),
        "administrators": User.objects.filter(is_deployment_admin=True).order_by("email"),
        "sends_email": settings.SENDS_EMAIL,
        "issuer": settings.OIDC_ISSUER,
    }
    return render(request, "accounts/deployment.html", context | given)


@workspace_access(Capability.DEPLOY)
@require_POST
def change_organization(request: WorkspaceRequest) -> HttpResponse:
    with errors_as_messages(request):
        organization = get_object_or_404(
            Organization, id=forms.UUIDField().clean(request.POST.get("id"))
        )
        if "owner_email" in request.POST:
            email = forms.EmailField(max_length=254).clean(request.POST["owner_email"])
            path = invitations.invite_first_owner(
                actor=request.actor, organization=organization, email=email
            )
            return _with_link(request, organization.name, email, path)
        shares = "shares" in request.POST
        services.change(actor=request.actor, thing=organization, uses_environment_providers=shares)
    return _back(request)


@workspace_access(Capability.DEPLOY)
@require_POST
def change_administrator(request: WorkspaceRequest) -> HttpResponse:
    with errors_as_messages(request):
        email = forms.EmailField().clean(request.POST.get("email"))
        services.set_deployment_admin(
            actor=request.actor, email=email, is_admin="remove" not in request.POST
        )
    return _back(request)
