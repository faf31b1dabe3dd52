from collections.abc import Sequence
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import HttpResponseBase
from ninja import Query

from apps.accounts.api_access import ApiRequest, WorkspaceScope, idempotent, uploaded
from apps.agents import catalogue, skill_versions
from apps.agents.editing import AgentDraft, save_agent
from apps.agents.models import Agent
from apps.agents.skill_folders import read_folder
from apps.agents.specs import Endpoint, Recorded, Setup
from apps.core.api import FILE, Archived, router
from apps.overview import lookups, schemas
from apps.overview.answer_files import read_answers
from apps.overview.schemas import AgentOut, SkillOut
from apps.overview.workflows import api as workflows

reads, writes = router("Agents and skills"), router("Agents and skills")
reads.add_router("", workflows.reads)
reads.add_router("", lookups.reads)
writes.add_router("", workflows.writes)


@reads.get("/agents", response=list[AgentOut])
def list_agents(request: ApiRequest, scope: Query[WorkspaceScope]) -> list[AgentOut]:
    found = catalogue.agents(scope.workspaces(request.auth)).prefetch_related("skills")
    return [AgentOut.of(agent) for agent in found.order_by("name", "id")]


@reads.get("/agents/{agent_id}", response=AgentOut)
def get_agent(request: ApiRequest, agent_id: UUID) -> AgentOut:
    return AgentOut.of(catalogue.agents(request.auth.workspaces).find(agent_id))


@writes.post("/agents", response={201: AgentOut})
@idempotent
def create_agent(request: ApiRequest, body: schemas.AgentIn) -> AgentOut:
    """Headers are stored encrypted, and no reply has them."""
    return _save(request, Agent(workspace=request.auth.workspace(body.workspace_id)), body)


@writes.put("/agents/{agent_id}", response=AgentOut)
def replace_agent(request: ApiRequest, agent_id: UUID, body: schemas.AgentIn) -> AgentOut:
    """An address whose headers are left out keeps those that it has."""
    return _save(request, catalogue.agents(request.auth.workspaces).find(agent_id), body)


@writes.delete("/agents/{agent_id}", response=Archived)
def archive_agent(request: ApiRequest, agent_id: UUID) -> Archived:
    agent = catalogue.agents(request.auth.workspaces).find(agent_id)
    catalogue.archive_agent(actor=request.auth, agent=agent)
    return Archived(id=agent_id, archived=True)


def _save(request: ApiRequest, agent: Agent, body: schemas.AgentIn) -> AgentOut:
    endpoint = body.endpoint
    setup = Setup(
        kind=body.kind or body.implied_kind,
        tools=tuple(dict.fromkeys(body.tools)),
        mcp_servers=tuple(server.url for server in body.mcp_servers),
        max_steps=body.max_steps,
        max_seconds=body.max_seconds,
        endpoint=Endpoint(**endpoint.model_dump(exclude={"headers"})) if endpoint else None,
        recorded=_recorded(request, agent, body.recorded) if body.recorded else None,
    )
    servers: Sequence[schemas.EndpointIn | schemas.ServerIn] = (
        [endpoint] if endpoint else body.mcp_servers
    )
    draft = AgentDraft(
        name=body.name,
        setup=setup,
        description=body.description,
        model=body.model,
        instructions=body.instructions,
        skill_ids=body.skill_ids,
        headers={each.url: each.headers for each in servers if "headers" in each.model_fields_set},
    )
    return AgentOut.of(save_agent(actor=request.auth, agent=agent, draft=draft))


def _recorded(request: ApiRequest, agent: Agent, given: schemas.RecordedIn) -> Recorded:
    saved = Setup.model_validate(agent.setup).recorded
    if given.upload_id is None:
        if saved and saved.file_id and not given.column:
            return saved
        return Recorded(column=given.column)
    if given.column:
        raise ValidationError("Give either a column or a file of answers.")
    upload = uploaded(request, given.upload_id)
    with upload.file.open("rb") as file:
        return read_answers(agent.workspace_id, upload.name, file)


@reads.get("/skills", response=list[schemas.SkillRow])
def list_skills(request: ApiRequest, scope: Query[WorkspaceScope]) -> object:
    return list(catalogue.skills(scope.workspaces(request.auth)).order_by("name", "id"))


@reads.get("/skills/{skill_id}", response=SkillOut)
def get_skill(request: ApiRequest, skill_id: UUID) -> SkillOut:
    return SkillOut.of(catalogue.skills(request.auth.workspaces).find(skill_id))


@reads.get("/skill-versions/{skill_version_id}", response=schemas.SkillVersionOut)
def get_skill_version(request: ApiRequest, skill_version_id: UUID) -> object:
    """Its files can be fetched from `/files/{id}`."""
    return catalogue.find_skill_version(request.auth.workspaces, skill_version_id)


@writes.post("/skills", response={201: schemas.UploadedSkill})
@idempotent
def upload_skill(request: ApiRequest, body: schemas.SkillIn) -> schemas.UploadedSkill:
    """From a SKILL.md or a zip. A skill of the same name gets a version, if anything changed."""
    upload = uploaded(request, body.upload_id)
    with upload.file.open("rb") as file:
        folder = read_folder(upload.name, file)
    skill, version = skill_versions.upload_skill(
        actor=request.auth,
        workspace=request.auth.workspace(body.workspace_id),
        folder=folder,
        name=body.name,
        message=body.message,
    )
    return schemas.UploadedSkill.of(skill, changed=version is not None)


@reads.get(
    "/skill-versions/{skill_version_id}/zip",
    openapi_extra={"responses": {"200": {"content": {"application/zip": FILE}}}},
)
def download_skill_version(request: ApiRequest, skill_version_id: UUID) -> HttpResponseBase:
    return skill_versions.as_download(
        catalogue.find_skill_version(request.auth.workspaces, skill_version_id)
    )


@writes.delete("/skills/{skill_id}", response=Archived)
def archive_skill(request: ApiRequest, skill_id: UUID) -> Archived:
    skill = catalogue.skills(request.auth.workspaces).find(skill_id)
    skill_versions.archive_skill(actor=request.auth, skill=skill)
    return Archived(id=skill_id, archived=True)
