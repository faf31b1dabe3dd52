"""Roles, and who holds them."""

from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts import audit, keys
from apps.accounts.actors import Actor
from apps.accounts.models import (
    ROLE_SWITCHES,
    Invitation,
    Membership,
    Organization,
    Role,
    Workspace,
)


def _take_turns(actor: Actor) -> None:
    """Or two owners could each remove the other at the same moment."""
    Organization.objects.select_for_update(no_key=True).get(id=actor.organization.id)


@transaction.atomic
def create_role(*, actor: Actor, name: str) -> Role:
    _take_turns(actor)
    if actor.organization.roles.filter(name__iexact=name).exists():
        raise ValidationError({"name": "There is a role with this name."})
    audit.record(actor, "role.created", name)
    return actor.organization.roles.create(name=name, kind=Role.Kind.CUSTOM)


@transaction.atomic
def set_capability(*, actor: Actor, role: Role, capability: str, is_on: bool) -> None:
    if role.administers or capability not in ROLE_SWITCHES:
        raise ValidationError("Owners and admins can do everything, and no other switch exists.")
    _take_turns(actor)
    role.refresh_from_db()
    held = set(role.capabilities)
    role.capabilities = sorted(held | {capability} if is_on else held - {capability})
    role.save(update_fields=["capabilities"])
    name = ROLE_SWITCHES[capability]
    audit.record(
        actor, "role.changed", role.name, before={name: capability in held}, after={name: is_on}
    )


@transaction.atomic
def delete_role(*, actor: Actor, role: Role) -> None:
    _take_turns(actor)
    if role.kind != Role.Kind.CUSTOM:
        raise ValidationError("A built-in role cannot be deleted.")
    if role.memberships.exists():
        raise ValidationError(f"Give the members who are {role.name} another role first.")
    audit.record(actor, "role.deleted", role.name, before={"capabilities": role.capabilities})
    role.delete()


def check_may_assign(actor: Actor, role: Role) -> None:
    if role.kind == Role.Kind.OWNER and not actor.is_owner:
        raise ValidationError({"role": "Only an owner can make, change or remove an owner."})


def access_of(role: Role, workspaces: Collection[Workspace]) -> dict[str, object]:
    names = "all" if role.administers else sorted(each.name for each in workspaces)
    return {"role": role.name, "workspaces": names}


@transaction.atomic
def revoke_invitation(*, actor: Actor, invitation: Invitation) -> None:
    audit.record(
        actor, "invitation.revoked", invitation.email, before={"role": invitation.role.name}
    )
    invitation.delete()


def _give_up_role(actor: Actor, member: Membership, new: Role | None) -> dict[str, object]:
    _take_turns(actor)
    member.refresh_from_db()
    check_may_assign(actor, member.role)
    others = actor.organization.memberships.filter(role__kind=Role.Kind.OWNER).exclude(id=member.id)
    if new != member.role:
        if member.role.kind == Role.Kind.OWNER and not others.exists():
            raise ValidationError("This is the last owner. Make someone else an owner first.")
        elsewhere = Membership.objects.filter(user__is_deployment_admin=True).exclude(id=member.id)
        if new is None and member.user.is_deployment_admin and not elsewhere.exists():
            raise ValidationError("This is the deployment's only administrator. Add another first.")
        # These would still hand out the old role's rights.
        for key in member.keys_made.filter(revoked_at=None):
            keys.revoke_key(actor=actor, key=key)
        for invitation in member.invitations.all():
            revoke_invitation(actor=actor, invitation=invitation)
    return access_of(member.role, list(member.workspaces.all()))


@transaction.atomic
def change_member(
    *, actor: Actor, member: Membership, role: Role, workspaces: Collection[Workspace]
) -> None:
    check_may_assign(actor, role)
    before = _give_up_role(actor, member, role)
    member.role = role
    member.save(update_fields=["role"])
    member.workspaces.set(workspaces)
    audit.record(
        actor, "member.changed", member.user.email, before=before, after=access_of(role, workspaces)
    )


@transaction.atomic
def remove_member(*, actor: Actor, member: Membership) -> None:
    """Their keys go too."""
    before = _give_up_role(actor, member, None) | {
        "keys": member.keys.filter(revoked_at=None).count()
    }
    audit.record(actor, "member.removed", member.user.email, before=before)
    member.delete()
