"""The agents of a workspace."""

from collections.abc import Iterable

from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.agents.models import Agent


def agents(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Agent]:
    return Agent.objects.within(workspaces).filter(archived_at=None)


def archive_agent(*, actor: Actor, agent: Agent) -> None:
    audit.record(actor, "agent.archived", agent.name, before={"id": agent.id})
    agent.archived_at = timezone.now()
    agent.save(update_fields=["archived_at"])
