"""The one place that says who may do what."""

from dataclasses import dataclass
from uuid import UUID

from django.http import Http404

from apps.accounts.models import (
    ApiKey,
    Capability,
    Membership,
    Organization,
    Role,
    User,
    Workspace,
)


@dataclass(frozen=True)
class Actor:
    """A signed-in person or a key, with the rights it has at this moment."""

    membership: Membership
    capabilities: frozenset[str]
    workspaces: list[Workspace]
    key: ApiKey | None = None

    @property
    def user(self) -> User:
        return self.membership.user

    @property
    def organization(self) -> Organization:
        return self.membership.organization

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    @property
    def can_write(self) -> bool:
        return self.can(Capability.WRITE)

    @property
    def administers(self) -> bool:
        return self.can(Capability.ADMINISTER)

    def workspace(self, workspace_id: UUID | None = None) -> Workspace:
        """The workspace that a request names, or else the key's own."""
        wanted = workspace_id or (self.key.workspace_id if self.key else None)
        for workspace in self.workspaces:
            if workspace.id == wanted:
                return workspace
        raise Http404("No such workspace.")


def role_capabilities(role: Role) -> frozenset[str]:
    if role.administers:
        return frozenset(Capability.values)
    held = set(role.capabilities) - {Capability.ADMINISTER}
    if Capability.READ not in held:
        held.discard(Capability.WRITE)
    if Capability.WRITE in held:
        held.add(Capability.SEND_TRACES)
    return frozenset(held)


def actor_for(membership: Membership, key: ApiKey | None = None) -> Actor:
    capabilities = role_capabilities(membership.role)
    workspaces = Workspace.objects.filter(organization_id=membership.organization_id)
    if not membership.role.administers:
        workspaces = workspaces.filter(memberships=membership)
    if key:
        capabilities &= set(key.capabilities)
        if not key.all_workspaces:
            workspaces = workspaces.filter(id=key.workspace_id)
    return Actor(membership, capabilities, list(workspaces.order_by("is_sample", "id")), key)


def actors_of(user: User, *, workspace_slug: str | None = None) -> list[Actor]:
    """The person in each of their organizations, or in the one that holds a workspace."""
    memberships = user.memberships.select_related("organization", "role").order_by("id")
    if workspace_slug is not None:
        memberships = memberships.filter(organization__workspaces__slug=workspace_slug)
    return [actor_for(membership) for membership in memberships]
