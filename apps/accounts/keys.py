import secrets
from dataclasses import dataclass, field
from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor, actor_for
from apps.accounts.models import (
    KEY_CAPABILITIES,
    ApiKey,
    Capability,
    Deployment,
    Membership,
    Workspace,
)
from apps.core.secrets import digest

AUDITED = ("kind", "capabilities", "all_workspaces", "agents", "expires_at")


@dataclass(frozen=True)
class KeySpec:
    name: str
    capabilities: list[str]
    kind: str = ApiKey.Kind.PERSONAL
    all_workspaces: bool = False
    agents: list[str] = field(default_factory=list)
    expires_at: datetime | None = None


@transaction.atomic
def create_key(
    *, actor: Actor, workspace: Workspace, spec: KeySpec, owner: Membership | None = None
) -> str:
    """Returns the key itself, which is stored nowhere. An admin may name another `owner`."""
    holder = actor if owner in (None, actor.membership) else actor_for(owner or actor.membership)
    if problems := _problems(actor, holder, workspace, spec):
        raise ValidationError(dict(problems))
    prefix = secrets.token_hex(6)
    token = f"tsk_{prefix}_{secrets.token_hex(24)}"
    key = ApiKey.objects.create(
        membership=holder.membership,
        made_by=None if holder is actor else actor.membership,
        workspace=workspace,
        prefix=prefix,
        digest=digest(token),
        **vars(spec),
    )
    audit.record(actor, "key.created", key.name, after=_audited(key))
    return token


def _problems(actor: Actor, holder: Actor, workspace: Workspace, spec: KeySpec) -> dict[str, str]:
    problems, wanted = {}, set(spec.capabilities)
    if not wanted <= holder.capabilities & set(KEY_CAPABILITIES):
        problems["capabilities"] = "A key cannot do more than its owner."
    if holder is not actor:
        if not actor.administers or holder.organization != actor.organization:
            problems["owner"] = "Only an admin can make a key for someone else."
        elif workspace not in holder.workspaces:
            problems["owner"] = "This person is not in this workspace."
        if Capability.WRITE in wanted:
            problems["capabilities"] = (
                "Runs spend money in the owner's name, so only they can allow them."
            )
    if spec.kind == ApiKey.Kind.SERVICE and not (actor.administers and holder is actor):
        problems["kind"] = "A service key belongs to the admin who makes it."
    if spec.agents and wanted != {Capability.READ}:
        problems["agents"] = "A key that is limited to agents can only read their traces."
    if spec.expires_at and spec.expires_at <= timezone.now():
        problems["expires_on"] = "This day has passed."
    return problems


def _audited(key: ApiKey) -> dict[str, object]:
    where = {"owner": key.membership.user.email, "workspace": key.workspace.name}
    return where | audit.fields_of(key, AUDITED)


@transaction.atomic
def revoke_key(*, actor: Actor, key: ApiKey) -> None:
    key.revoked_at = timezone.now()
    key.save(update_fields=["revoked_at"])
    audit.record(actor, "key.revoked", key.name, before=_audited(key))


def keys_managed_by(actor: Actor) -> QuerySet[ApiKey]:
    keys = ApiKey.objects.filter(membership__organization=actor.organization, revoked_at=None)
    if not actor.administers:
        keys = keys.filter(membership=actor.membership)
    return keys.select_related("membership__user", "workspace").order_by("-id")


def note_use(actor: Actor, *, counts: bool) -> float | None:
    """Counts a request in this minute's window. Over the limit, it gives the seconds to wait."""
    assert actor.key
    rate, now = f"{actor.key.kind}_key_rate", timezone.now()
    with connection.cursor() as cursor:
        # A count lost in a crash is harmless, so this commit does not wait for the disk.
        cursor.execute(
            f"""UPDATE {ApiKey._meta.db_table} SET last_used_at = greatest(last_used_at, %(now)s),
                    uses = %(counts)s + CASE
                        WHEN last_used_at >= date_trunc('minute', %(now)s) THEN uses ELSE 0 END
                WHERE id = %(key)s
                RETURNING uses, (SELECT {rate} FROM {Deployment._meta.db_table}),
                    (SELECT refuses_overruns FROM {Deployment._meta.db_table}),
                    set_config('synchronous_commit', 'off', true)""",
            {"key": actor.key.id, "counts": int(counts), "now": now},
        )
        uses, limit, refuses, _ = cursor.fetchone() or (0, 0, False, "")
    if not counts or uses <= limit:
        return None
    if uses == limit + 1:
        audit.record(actor, "key.over_rate_limit", actor.key.name, after={"limit": limit})
    return 60 - now.timestamp() % 60 if refuses else None
