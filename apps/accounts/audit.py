"""The record of who changed, exported or deleted what."""

from collections.abc import Iterable, Mapping
from typing import Any

from apps.accounts.actors import Actor
from apps.accounts.models import AuditEntry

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
