from datetime import datetime
from typing import Any, Self
from uuid import UUID

from pydantic import Field

from apps.agents.models import Agent, Skill
from apps.agents.specs import Endpoint, Kind, Setup, ToolName
from apps.core.api import Input, Name, Schema


class ServerIn(Input):
    url: str = Field(max_length=500)
    headers: dict[str, str] = Field(default={}, repr=False)


class EndpointIn(Endpoint):
    headers: dict[str, str] = Field(default={}, repr=False)


class RecordedIn(Input):
    column: str = Field(default="", max_length=200)
    upload_id: UUID | None = None


class AgentIn(Input):
    name: Name
    description: str = Field(default="", max_length=2000)
    workspace_id: UUID | None = None
    kind: Kind | None = Field(default=None, description="By default, what the other fields imply.")
    model: str = Field(default="", max_length=300)
    instructions: str = ""
    skill_ids: list[UUID] = Field(default=[], max_length=100)
    tools: list[ToolName] = []
    mcp_servers: list[ServerIn] = Field(default=[], max_length=10)
    max_steps: int = Field(default=Setup().max_steps, ge=1, le=200)
    max_seconds: int = Field(default=Setup().max_seconds, ge=1, le=3600)
    endpoint: EndpointIn | None = None
    recorded: RecordedIn | None = None

    @property
    def implied_kind(self) -> Kind:
        return "endpoint" if self.endpoint else "recorded" if self.recorded else "built_in"


class AgentOut(Setup):
    id: UUID
    workspace_id: UUID
    name: str
    description: str
    model: str
    instructions: str
    skill_ids: list[UUID]
    addresses_with_headers: list[str]
    created_at: datetime

    @classmethod
    def of(cls, agent: Agent) -> Self:
        own = ("id", "workspace_id", "name", "description", "model", "instructions", "created_at")
        return cls(
            **agent.setup,
            **{name: getattr(agent, name) for name in own},
            skill_ids=[skill.id for skill in agent.skills.all() if not skill.archived_at],
            addresses_with_headers=sorted(agent.encrypted_headers),
        )


class SkillIn(Input):
    upload_id: UUID
    name: str = Field(default="", max_length=64)
    message: str = Field(default="", max_length=500)
    workspace_id: UUID | None = None


class SkillRow(Schema):
    id: UUID
    workspace_id: UUID
    name: str
    description: str
    latest_version: int
    created_at: datetime


class SkillVersionRow(Schema):
    id: UUID
    number: int
    message: str
    created_at: datetime


class SkillFile(Schema):
    id: UUID
    name: str
    size: int


class SkillVersionOut(SkillVersionRow):
    skill_id: UUID
    instructions: str
    files: list[SkillFile]


class SkillOut(SkillRow):
    versions: list[SkillVersionRow]  # Newest first.

    @classmethod
    def of(cls, skill: Skill, **more: Any) -> Self:
        versions = skill.versions.order_by("-number").defer("instructions", "files")
        rows = [SkillVersionRow.model_validate(version) for version in versions]
        return cls(**dict(SkillRow.model_validate(skill)), versions=rows, **more)


class UploadedSkill(SkillOut):
    changed: bool
