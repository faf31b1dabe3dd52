"""The one place that says who may do what."""

from dataclasses import dataclass
from secrets import compare_digest
from uuid import UUID

from django.db.models import BooleanField, Model
from django.db.models.expressions import RawSQL
from django.http import Http404

from apps.accounts.models import (
    ApiKey,
    Capability,
    Deployment,
    Feature,
    Membership,
    Organization,
    Role,
    User,
    Workspace,
)
from apps.core.rows import Select
from apps.core.secrets import digest

EVALS_IS_ON = RawSQL(
    f"NOT EXISTS (SELECT FROM {Deployment._meta.db_table} WHERE NOT evals_enabled)",
    (),
    BooleanField(),
)
_WORKSPACES = Select(
    {"w": Workspace},
    more=f"""w.id IN (SELECT workspace_id FROM {Membership.workspaces.through._meta.db_table}
        WHERE membership_id = %s)""",
    rest=f"""FROM {Workspace._meta.db_table} w WHERE organization_id = %s
        AND id IS DISTINCT FROM (SELECT removed_sample_id FROM {Deployment._meta.db_table})
        ORDER BY is_sample, id""",
)
ADMINISTRATION = frozenset({Capability.ADMINISTER, Capability.DEPLOY})
# What a key's capability brings along, where its owner has it.
COMES_WITH = {
    Capability.READ: {Capability.READ_TRACES},
    Capability.WRITE: {Capability.READ_TRACES, Capability.ADD_CHATS, Capability.MANAGE_WORKFLOWS},
}


@dataclass(frozen=True)
class Actor:
    """A signed-in person or a key, with the rights it has at this moment."""

    membership: Membership
    capabilities: frozenset[str]
    workspaces: list[Workspace]
    evals_is_on: bool
    key: ApiKey | None = None

    @property
    def user(self) -> User:
        return self.membership.user

    @property
    def organization(self) -> Organization:
        return self.membership.organization

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def has(self, feature: Feature | None) -> bool:
        return feature is None or bool(getattr(self.organization, feature))

    @property
    def can_write(self) -> bool:
        return self.can(Capability.WRITE)

    @property
    def can_review(self) -> bool:
        return self.can(Capability.REVIEW)

    @property
    def sees_workflows(self) -> bool:
        return self.reads_all_traces and self.has(Feature.WORKFLOWS)

    @property
    def manages_workflows(self) -> bool:
        return self.sees_workflows and self.can(Capability.MANAGE_WORKFLOWS)

    @property
    def can_add_chats(self) -> bool:
        return self.can(Capability.ADD_CHATS)

    @property
    def reads_all_traces(self) -> bool:
        return self.can(Capability.READ_TRACES) and not self.agent_scope

    @property
    def agent_scope(self) -> list[str]:
        return self.key.agents if self.key else []

    @property
    def administers(self) -> bool:
        return self.can(Capability.ADMINISTER)

    @property
    def is_owner(self) -> bool:
        return self.membership.role.kind == Role.Kind.OWNER

    def workspace(self, workspace_id: UUID | None = None) -> Workspace:
        """The workspace that a request names, or else the key's own."""
        wanted = workspace_id or (self.key.workspace_id if self.key else None)
        for workspace in self.workspaces:
            if workspace.id == wanted:
                return workspace
        raise Http404("No such workspace.")


def role_capabilities(role: Role) -> set[str]:
    if role.administers:
        return set(Capability.values) - {Capability.DEPLOY}
    held = set(role.capabilities) - ADMINISTRATION
    if Capability.READ not in held:
        return held & {Capability.REVIEW}  # A reviewer needs nothing more to rate what is assigned.
    if Capability.WRITE in held:
        held |= {Capability.SEND_TRACES, Capability.ADD_CHATS}
    if Capability.READ_TRACES in held:
        held.add(Capability.ADD_CHATS)
    else:  # Workflows are managed by reading the chats in them.
        held.discard(Capability.MANAGE_WORKFLOWS)
    return held


def actor_for(
    membership: Membership, key: ApiKey | None = None, *, evals_is_on: bool = True
) -> Actor:
    capabilities = role_capabilities(membership.role)
    if membership.user.is_deployment_admin:
        capabilities.add(Capability.DEPLOY)
    workspaces = [
        workspace
        for workspace, is_theirs in _WORKSPACES(membership.id, membership.organization_id)
        if is_theirs or membership.role.administers
    ]
    if key:
        given = {Capability(each) for each in key.capabilities}
        capabilities &= given.union(*(COMES_WITH.get(each, ()) for each in given))
        if key.kind == ApiKey.Kind.SERVICE and not membership.role.administers:
            capabilities = set()
        if not key.all_workspaces:
            workspaces = [each for each in workspaces if each.id == key.workspace_id]
    if not evals_is_on:
        capabilities &= ADMINISTRATION
    return Actor(membership, frozenset(capabilities), workspaces, evals_is_on, key)


def _members(where: str, **more: type[ApiKey]) -> Select:
    """A membership, its user, role and organization, `more`, and whether Evals is on."""
    models: dict[str, type[Model]] = {"m": Membership, "u": User, "r": Role, "o": Organization}
    models |= more
    tables = ", ".join(f"{each._meta.db_table} {alias}" for alias, each in models.items())
    return Select(
        models,
        more=EVALS_IS_ON.sql,
        rest=f"""FROM {tables}
            WHERE u.id = m.user_id AND r.id = m.role_id AND o.id = m.organization_id
            AND {where} ORDER BY m.id""",
    )


_OF_USER = _members(
    f"""m.user_id = %s AND (%s IS NULL OR o.id = (
        SELECT organization_id FROM {Workspace._meta.db_table} WHERE slug = %s))"""
)
_OF_KEY = _members(
    """m.id = k.membership_id AND k.prefix = %s AND k.revoked_at IS NULL
        AND (k.expires_at IS NULL OR k.expires_at > statement_timestamp())""",
    k=ApiKey,
)


def _linked(
    membership: Membership, user: User, role: Role, organization: Organization
) -> Membership:
    membership.user, membership.role, membership.organization = user, role, organization
    return membership


def actors_of(user: User, *, workspace_slug: str | None = None) -> list[Actor]:
    """The person in each of their organizations, or in the one that holds a workspace."""
    rows = _OF_USER(user.id, workspace_slug, workspace_slug)
    return [actor_for(_linked(*member), evals_is_on=is_on) for *member, is_on in rows]


def actor_of_key(token: str) -> Actor | None:
    parts = token.split("_")
    if len(parts) != 3 or not parts[1].isalnum():
        return None
    for *member, key, is_on in _OF_KEY(parts[1]):
        if compare_digest(key.digest, digest(token)):
            key.membership = _linked(*member)
            return actor_for(key.membership, key, evals_is_on=is_on)
    return None
