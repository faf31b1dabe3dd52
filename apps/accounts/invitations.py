"""The only way to an account, apart from the first owner's link and the command line."""

import secrets
from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from apps.accounts import audit, members, services
from apps.accounts.actors import Actor
from apps.accounts.models import Invitation, Membership, Organization, Role, User, Workspace
from apps.core.mail import send_text
from apps.core.secrets import digest

VALID_FOR = timedelta(days=7)


def open_invitations() -> QuerySet[Invitation]:
    recent = Invitation.objects.filter(created_at__gt=timezone.now() - VALID_FOR)
    return recent.select_related("role__organization")


def find_invitation(token: str) -> Invitation | None:
    return open_invitations().filter(digest=digest(token)).first()


@transaction.atomic
def invite(*, actor: Actor, email: str, role: Role, workspaces: Collection[Workspace]) -> str:
    """Returns the path of the link, which is stored nowhere. It replaces any earlier one."""
    members.check_may_assign(actor, role)
    if actor.organization.memberships.filter(user__email=email.lower()).exists():
        raise ValidationError({"emails": f"{email} is a member already."})
    audit.record(actor, "member.invited", email.lower(), after=members.access_of(role, workspaces))
    return _issue(email, role, workspaces, actor.membership)


@transaction.atomic
def found_organization(*, actor: Actor, name: str, owner_email: str) -> str:
    """The deployment's administrator does not join it, and sees none of its data."""
    organization = services.create_organization(name=name)
    services.create_workspace(organization=organization, name=services.DEFAULT_WORKSPACE)
    return invite_first_owner(actor=actor, organization=organization, email=owner_email)


def invite_first_owner(*, actor: Actor, organization: Organization, email: str) -> str:
    if organization.memberships.exists():
        raise ValidationError("This organization has an owner, who can invite others.")
    audit.record(actor, "organization.owner_invited", organization.name, after={"owner": email})
    Invitation.objects.filter(role__organization=organization).delete()
    return _issue(email, organization.roles.get(kind=Role.Kind.OWNER), [], None)


def _issue(email: str, role: Role, workspaces: Collection[Workspace], by: Membership | None) -> str:
    token = secrets.token_hex(24)
    Invitation.objects.filter(role__organization=role.organization, email=email.lower()).delete()
    invitation = Invitation.objects.create(
        email=email.lower(), role=role, invited_by=by, digest=digest(token)
    )
    invitation.workspaces.set(workspaces)
    return reverse("invitation", args=[token])


def send_invitation(*, actor: Actor, organization_name: str, email: str, path: str) -> bool:
    return send_text(
        to=[email],
        subject=f"Join {organization_name} on Evals",
        body=(
            f"{actor.user.email} invites you to {organization_name} on Evals.\n\n"
            f"{settings.LINK_ORIGIN}{path}\n\nThe link works once, for {VALID_FOR.days} days.\n"
        ),
    )


@transaction.atomic
def accept(
    *, invitation: Invitation, user: User | None = None, password: str | None = None
) -> Membership:
    """Joins as `user`, or as a new account. One with no password can use single sign-on only."""
    workspaces, role = list(invitation.workspaces.all()), invitation.role
    if not Invitation.objects.filter(id=invitation.id).delete()[0]:
        raise ValidationError("This invitation has been used or withdrawn.")
    if user is None:
        user, is_new = User.objects.get_or_create(email=invitation.email)
        if not is_new:
            raise ValidationError("This address has an account. Sign in, then open the link again.")
        user.set_password(password)
        user.save()
    membership, is_new = Membership.objects.get_or_create(
        organization=role.organization, user=user, defaults={"role": role}
    )
    if is_new:
        membership.workspaces.set(workspaces)
        access = members.access_of(role, workspaces)
        audit.record_for(role.organization_id, user.email, "member.joined", user.email, **access)
    return membership
