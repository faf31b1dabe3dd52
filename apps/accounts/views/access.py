from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.db.models import Count, F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from apps.accounts import invitations, members
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.actors import role_capabilities
from apps.accounts.forms import InviteForm, MemberForm, RoleForm
from apps.accounts.models import ROLE_SWITCHES, Capability, Invitation, Role
from apps.core.forms import errors_as_messages, errors_on, posted, posted_to
from apps.core.pages import go_to, render_page
from apps.core.paging import keyset_page


def _back(request: WorkspaceRequest) -> HttpResponse:
    return go_to(request, "accounts:access", request.workspace.slug)


def _roles(request: WorkspaceRequest) -> dict[str, Any]:
    def switches(role: Role) -> list[tuple[str, str, bool, bool]]:
        working = role_capabilities(role)
        return [
            (key, name, role.administers or key in role.capabilities, key in working)
            for key, name in ROLE_SWITCHES.items()
        ]

    roles = request.actor.organization.roles.annotate(size=Count("memberships")).order_by(
        "created_at"
    )
    return {"columns": ROLE_SWITCHES.values(), "roles": [(role, switches(role)) for role in roles]}


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def access(request: WorkspaceRequest) -> HttpResponse:
    actor, organization = request.actor, request.actor.organization
    usual = {
        "role": organization.roles.get(kind=Role.Kind.MEMBER),
        "workspaces": [request.workspace],
    }
    invite = InviteForm(**posted_to(request, "invite"), actor=actor, initial=usual)
    role, links = RoleForm(**posted_to(request, "role")), []
    if role.is_valid():
        with errors_on(role):
            members.create_role(actor=actor, **role.cleaned_data)
            return _back(request)
    if invite.is_valid():
        with errors_on(invite):
            links = _invite(request, **invite.cleaned_data)
            if not role_capabilities(given := invite.cleaned_data["role"]):
                advice = "Until you switch it on under Roles, they can join but see nothing."
                messages.warning(request, f"{given.name} has no Evals access. {advice}")
            invite = InviteForm(None, prefix="invite", actor=actor, initial=usual)
    found = organization.memberships.filter(user__email__icontains=request.GET.get("q", "").strip())
    found = (
        found.annotate(email=F("user__email"))
        .select_related("user", "role")
        .prefetch_related("workspaces")
    )
    context = _roles(request) | {
        "page": keyset_page(found, order=["email"], cursor=request.GET.get("cursor")),
        "invitations": invitations.open_invitations()
        .filter(role__organization=organization)
        .order_by("email"),
        "invite": invite,
        "role_form": role,
        "links": links,
    }
    return render_page(request, "accounts/access.html", context, "members")


def _invite(
    request: WorkspaceRequest, emails: list[str], **given: Any
) -> list[tuple[str, str, bool]]:
    actor = request.actor
    with transaction.atomic():
        paths = {email: invitations.invite(actor=actor, email=email, **given) for email in emails}
    links, is_sending = [], True
    for email, path in paths.items():
        # After one failure, each further try would only add its timeout.
        is_sending = is_sending and invitations.send_invitation(
            actor=actor, organization_name=actor.organization.name, email=email, path=path
        )
        links.append((email, request.build_absolute_uri(path), is_sending))
    return links


@workspace_access(Capability.ADMINISTER)
@require_POST
def switch(request: WorkspaceRequest, role_id: UUID) -> HttpResponse:
    role = get_object_or_404(request.actor.organization.roles, id=role_id)
    capability, is_on = request.GET.get("capability", ""), "on" in request.POST
    with errors_as_messages(request):
        members.set_capability(actor=request.actor, role=role, capability=capability, is_on=is_on)
        saved = f"Saved: {ROLE_SWITCHES[capability]} is {'on' if is_on else 'off'} for {role.name}."
        return render(request, "accounts/access.html#roles", _roles(request) | {"saved": saved})
    return _back(request)


@workspace_access(Capability.ADMINISTER)
@require_POST
def delete_role(request: WorkspaceRequest, role_id: UUID) -> HttpResponse:
    role = get_object_or_404(request.actor.organization.roles, id=role_id)
    with errors_as_messages(request):
        members.delete_role(actor=request.actor, role=role)
    return _back(request)


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def edit_member(request: WorkspaceRequest, member_id: UUID) -> HttpResponse:
    member = get_object_or_404(request.actor.organization.memberships, id=member_id)
    now = {"role": member.role, "workspaces": list(member.workspaces.all())}
    form = MemberForm(posted(request), actor=request.actor, initial=now)
    if form.is_valid():
        with errors_on(form):
            members.change_member(actor=request.actor, member=member, **form.cleaned_data)
            messages.success(request, f"Saved {member.user.email}.")
            return redirect("home") if member == request.actor.membership else _back(request)
    return render(request, "accounts/member.html", {"form": form, "member": member})


@workspace_access(Capability.ADMINISTER)
@require_POST
def remove_member(request: WorkspaceRequest, member_id: UUID) -> HttpResponse:
    member = get_object_or_404(request.actor.organization.memberships, id=member_id)
    with errors_as_messages(request):
        members.remove_member(actor=request.actor, member=member)
        if member.user == request.user:
            return redirect("home")
        messages.success(request, f"Removed {member.user.email}.")
    return _back(request)


@workspace_access(Capability.ADMINISTER)
@require_POST
def revoke_invitation(request: WorkspaceRequest, invitation_id: UUID) -> HttpResponse:
    own = Invitation.objects.filter(role__organization=request.actor.organization)
    members.revoke_invitation(
        actor=request.actor, invitation=get_object_or_404(own, id=invitation_id)
    )
    return _back(request)
