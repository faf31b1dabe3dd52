"""From an agent's description to something that answers, with what it needs from the database."""

from collections.abc import Mapping
from uuid import UUID

from django.core.exceptions import ValidationError

from apps.accounts.models import Deployment
from apps.accounts.services import switches
from apps.agents.catalogue import secret_headers
from apps.agents.models import Agent, SkillVersion
from apps.agents.providers import ProviderConfig, find_model
from apps.agents.specs import AgentSpec
from apps.engine.agents.answers import Answerer
from apps.engine.agents.built_in import BuiltInAgent
from apps.engine.agents.endpoint import EndpointAgent
from apps.engine.connections import Connection


def prepare(
    workspace_id: UUID, spec: AgentSpec, providers: Mapping[str, ProviderConfig]
) -> Answerer:
    """Refuses an agent that cannot work as it is set up. Not for recorded answers."""
    connections = []
    if spec.addresses:
        saved = secret_headers(Agent.objects.get(id=spec.agent_id or "", workspace_id=workspace_id))
        connections = [Connection(url, tuple(saved.get(url, {}).items())) for url in spec.addresses]
    if spec.endpoint:
        return EndpointAgent(spec, spec.endpoint, connections[0])
    if not spec.model:
        raise ValidationError(f"The agent {spec.label} has no model. Give it one.")
    versions = SkillVersion.objects.in_bulk([each.version_id for each in spec.skills])
    skills = {each: versions[each.version_id] for each in spec.skills}
    agent = BuiltInAgent(spec, find_model(providers, spec.model), skills, connections)
    if agent.uses_tools and switches().task_engine == Deployment.TaskEngine.PLAIN:
        raise ValidationError(
            f"{spec.label} uses tools, and this deployment's task engine is plain: "
            "it makes one model call a task."
        )
    return agent
