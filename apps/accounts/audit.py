"""The record of who signed in, and who changed, exported or deleted what."""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from apps.accounts.actors import Actor
from apps.accounts.models import AuditEntry, User

Fields = Mapping[str, Any]


def fields_of(thing: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(thing, name) for name in names}


def record(
    actor: Actor,
    action: str,
    subject: str,
    *,
    before: Fields | None = None,
    after: Fields | None = None,
) -> None:
    """Of a change it keeps only the fields that differ, and nothing if none does."""
    if before is not None and after is not None:
        differing = [name for name in after if before.get(name) != after[name]]
        if not differing:
            return
        before, after = ({name: side.get(name) for name in differing} for side in (before, after))
    AuditEntry.objects.create(
        organization=actor.organization,
        who=actor.user.email,
        key_name=actor.key.name if actor.key else "",
        action=action,
        subject=subject,
        before=before,
        after=after,
    )


def record_for(organization_id: UUID, who: str, action: str, subject: str, **details: Any) -> None:
    """For what no signed-in member does: a job, a command, or someone who is just joining."""
    AuditEntry.objects.create(
        organization_id=organization_id,
        who=who,
        action=action,
        subject=subject,
        after=details or None,
    )


def record_of_account(user: User, action: str, *, who: str = "", **details: Any) -> None:
    """In each of the person's organizations."""
    for organization_id in user.memberships.values_list("organization_id", flat=True):
        record_for(organization_id, who or user.email, action, user.email, **details)
