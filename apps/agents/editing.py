"""Saves an agent of any kind."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.agents import catalogue
from apps.agents.connections import Headers, check_headers, check_new_address
from apps.agents.models import Agent, Skill
from apps.agents.providers import find_model, providers_of
from apps.agents.specs import Endpoint, Setup
from apps.core.secrets import encrypt

PLACEHOLDER = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
PLACEHOLDERS = ("prompt", "messages", "conversation_id", "files", "context")
ANSWER_PATH = re.compile(r"[^.\s\[\]$]+(\.[^.\s\[\]]+)*")


@dataclass(frozen=True)
class AgentDraft:
    name: str
    setup: Setup
    description: str = ""
    model: str = ""
    instructions: str = ""
    skill_ids: Sequence[UUID] = ()
    # By address. One that is left out keeps its saved headers, and an empty one loses them.
    headers: Mapping[str, Headers] = field(default_factory=dict, repr=False)


@transaction.atomic
def save_agent(*, actor: Actor, agent: Agent, draft: AgentDraft) -> Agent:
    """Saves a new agent, which needs only its workspace, or changes a stored one."""
    before = None
    if agent._state.adding:
        agent.owner = actor.user
    else:
        agent.refresh_from_db(from_queryset=Agent.objects.select_for_update(no_key=True))
        before = _audited(agent)
    _check_kind(actor, draft)
    skills = _skills(agent, draft.skill_ids)
    agent.encrypted_headers = _headers(actor, agent, draft)
    agent.name, agent.description = draft.name, draft.description
    agent.model, agent.instructions = draft.model, draft.instructions
    agent.setup = draft.setup.model_dump(mode="json")
    agent.save()
    agent.skills.set(skills)
    after = _audited(agent)
    if any(draft.headers.values()):
        after["headers"] = "replaced" if before else "set"
    action = "agent.changed" if before else "agent.added"
    audit.record(actor, action, agent.name, before=before, after=after)
    return agent


def _audited(agent: Agent) -> dict[str, Any]:
    return {
        **audit.fields_of(agent, ("name", "description", "model", "instructions")),
        **Setup.model_validate(agent.setup).model_dump(mode="json"),
        "skills": sorted(skill.name for skill in agent.skills.all()),
        "addresses with headers": sorted(agent.encrypted_headers),
    }


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ValidationError({name: error.messages}) from None


def _check_kind(actor: Actor, draft: AgentDraft) -> None:
    setup = draft.setup
    for kind, part in (("endpoint", setup.endpoint), ("recorded", setup.recorded)):
        if (setup.kind == kind) != (part is not None):
            raise ValidationError(f"Give “{kind}” for an agent of that kind, and for no other.")
    if setup.kind != "built_in" and (setup.tools or setup.mcp_servers or draft.skill_ids):
        raise ValidationError("Only a built-in agent has skills, tools and MCP servers.")
    if setup.endpoint:
        _check_endpoint(setup.endpoint)
    elif setup.recorded:
        if bool(setup.recorded.column) == bool(setup.recorded.file_id):
            raise ValidationError({"column": "Give either a column or a file of answers."})
    elif not draft.model:
        raise ValidationError({"model": "A built-in agent needs a model, as provider:model."})
    else:
        with _about("model"):
            find_model(providers_of(actor.organization), draft.model)


def _check_endpoint(endpoint: Endpoint) -> None:
    if endpoint.answer_path and not ANSWER_PATH.fullmatch(endpoint.answer_path):
        raise ValidationError({"answer_path": "Write the answer path with dots: data.0.text."})
    if endpoint.request_template is None:
        return
    if not endpoint.answer_path:
        problem = "A request template needs an answer path, such as data.0.text."
        raise ValidationError({"answer_path": problem})
    used = PLACEHOLDER.findall(json.dumps(endpoint.request_template, ensure_ascii=False))
    unknown = [
        each for each in used if each not in PLACEHOLDERS and not re.match(r"context\..", each)
    ]
    if unknown or not used:
        fault = (
            f"has an unknown placeholder, “{unknown[0][:60]}”" if unknown else "has no placeholder"
        )
        known = ", ".join(f"{{{{{name}}}}}" for name in (*PLACEHOLDERS, "context.NAME"))
        raise ValidationError({"request_template": f"The template {fault}. There are: {known}."})


def _skills(agent: Agent, skill_ids: Sequence[UUID]) -> list[Skill]:
    found = list(catalogue.skills(agent.workspace).filter(id__in=skill_ids))
    if len(found) < len(set(skill_ids)):
        raise ValidationError({"skills": "No such skill in the agent's workspace."})
    return found


def _headers(actor: Actor, agent: Agent, draft: AgentDraft) -> dict[str, str]:
    """Checks each address, and gives the encrypted headers of those that have any."""
    addresses, saved = draft.setup.addresses, Setup.model_validate(agent.setup).addresses
    if len(set(addresses)) < len(addresses):
        raise ValidationError("An MCP server is listed twice.")
    encrypted = {}
    for url in addresses:
        if url not in saved:
            with _about("url" if draft.setup.endpoint else "mcp_servers"):
                check_new_address(actor, url)
        if headers := draft.headers.get(url):
            check_headers(headers)
            encrypted[url] = encrypt(json.dumps(dict(headers)))
        elif headers is None and url in agent.encrypted_headers:
            encrypted[url] = agent.encrypted_headers[url]
    return encrypted
