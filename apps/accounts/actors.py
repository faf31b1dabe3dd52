"""The one place that says who may do what."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists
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

# Read in the same query as the membership or key, which every request needs anyway.
EVALS_IS_ON = ~Exists(Deployment.objects.filter(evals_enabled=False))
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
    workspaces = Workspace.objects.filter(organization_id=membership.organization_id)
    if not membership.role.administers:
        workspaces = workspaces.filter(memberships=membership)
    if key:
        given = {Capability(each) for each in key.capabilities}
        capabilities &= given.union(*(COMES_WITH.get(each, ()) for each in given))
        if key.kind == ApiKey.Kind.SERVICE and not membership.role.administers:
            capabilities = set()
        if not key.all_workspaces:
            workspaces = workspaces.filter(id=key.workspace_id)
    if not evals_is_on:
        capabilities &= ADMINISTRATION
    ordered = list(workspaces.order_by("is_sample", "id"))
    return Actor(membership, frozenset(capabilities), ordered, evals_is_on, key)


def actors_of(user: User, *, workspace_slug: str | None = None) -> list[Actor]:
    """The person in each of their organizations, or in the one that holds a workspace."""
    memberships = user.memberships.select_related("organization", "role").order_by("id")
    if workspace_slug is not None:
        memberships = memberships.filter(organization__workspaces__slug=workspace_slug)
    return [
        actor_for(each, evals_is_on=each.is_on) for each in memberships.annotate(is_on=EVALS_IS_ON)
    ]
