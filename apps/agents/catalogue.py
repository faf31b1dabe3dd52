"""The agents and skills of a workspace."""

import json
from collections.abc import Iterable
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import F
from django.http import Http404
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.agents.models import Agent, Skill, SkillVersion
from apps.agents.specs import AgentSpec, SkillRef
from apps.core.secrets import UnreadableSecretError, decrypt

Workspaces = Workspace | Iterable[Workspace]


def agents(workspaces: Workspaces) -> WorkspaceQuerySet[Agent]:
    return Agent.objects.within(workspaces).filter(archived_at=None)


def skills(workspaces: Workspaces) -> WorkspaceQuerySet[Skill]:
    return Skill.objects.within(workspaces).filter(archived_at=None)


def find_skill_version(workspaces: Workspaces, version_id: UUID) -> SkillVersion:
    found = SkillVersion.objects.filter(skill__in=skills(workspaces), id=version_id)
    for version in found.select_related("skill"):
        return version
    raise Http404("No such skill version.")


def skill_ref(version: SkillVersion) -> SkillRef:
    skill = version.skill
    return SkillRef(
        skill_id=skill.id, version_id=version.id, name=skill.name, number=version.number
    )


def spec_of(agent: Agent) -> AgentSpec:
    """The agent as it is now, with the latest version of each of its skills."""
    latest = SkillVersion.objects.filter(
        skill__agents=agent, skill__archived_at=None, number=F("skill__latest_version")
    )
    latest = latest.select_related("skill").defer("instructions", "files").order_by("skill__name")
    return AgentSpec.model_validate(
        agent.setup
        | {
            "label": agent.name,
            "agent_id": agent.id,
            "model": agent.model,
            "instructions": agent.instructions,
            "skills": [skill_ref(version) for version in latest],
        }
    )


def secret_headers(agent: Agent) -> dict[str, dict[str, str]]:
    """By the address that they were saved with, which is the only one they may go to."""
    try:
        return {url: json.loads(decrypt(each)) for url, each in agent.encrypted_headers.items()}
    except UnreadableSecretError:
        raise ValidationError(
            f"The headers of {agent.name} were saved under another EVALS_SECRET_KEY. "
            "Enter them again."
        ) from None


def archive_agent(*, actor: Actor, agent: Agent) -> None:
    audit.record(actor, "agent.archived", agent.name, before={"id": agent.id})
    agent.archived_at, agent.encrypted_headers = timezone.now(), {}
    agent.save(update_fields=["archived_at", "encrypted_headers"])
