import hashlib
import secrets
from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.actors import Actor, actor_for
from apps.accounts.models import KEY_CAPABILITIES, ApiKey, Workspace


def _digest(token: str) -> str:
    # A key holds 192 random bits, so a slow hash would add only delay.
    return hashlib.sha256(token.encode()).hexdigest()


def create_key(
    *,
    owner: Actor,
    workspace: Workspace,
    name: str,
    capabilities: Collection[str],
    all_workspaces: bool = False,
) -> str:
    """Returns the key itself, which is stored nowhere."""
    if not set(capabilities) <= owner.capabilities & set(KEY_CAPABILITIES):
        raise ValidationError({"capabilities": "A key cannot do more than its owner."})
    prefix = secrets.token_hex(6)
    token = f"tsk_{prefix}_{secrets.token_hex(24)}"
    ApiKey.objects.create(
        membership=owner.membership,
        workspace=workspace,
        all_workspaces=all_workspaces,
        name=name,
        prefix=prefix,
        digest=_digest(token),
        capabilities=sorted(capabilities),
    )
    return token


def revoke_key(*, key: ApiKey) -> None:
    key.revoked_at = timezone.now()
    key.save(update_fields=["revoked_at"])


def keys_managed_by(actor: Actor) -> QuerySet[ApiKey]:
    keys = ApiKey.objects.filter(membership__organization=actor.organization, revoked_at=None)
    if not actor.administers:
        keys = keys.filter(membership=actor.membership)
    return keys.select_related("membership__user", "workspace").order_by("-id")


def authenticate_key(token: str) -> Actor | None:
    parts = token.split("_")
    if len(parts) != 3 or not parts[1].isalnum():
        return None
    keys = ApiKey.objects.filter(prefix=parts[1], revoked_at=None)
    related = ("membership__user", "membership__role", "membership__organization")
    for key in keys.select_related(*related):
        if secrets.compare_digest(key.digest, _digest(token)):
            return actor_for(key.membership, key)
    return None
