"""Frozen descriptions of agents. They hold no secret, so runs may store and show them."""

from typing import Any, Literal
from uuid import UUID

from pydantic import ConfigDict, Field

from apps.core.api import Schema

Kind = Literal["built_in", "endpoint", "recorded"]
ToolName = Literal["read_files", "write_files", "python"]


class Frozen(Schema):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Endpoint(Frozen):
    """With no `request_template`, it speaks OpenAI's Chat Completions."""

    url: str = Field(max_length=500)
    request_template: dict[str, Any] | None = None
    answer_path: str = Field(default="", max_length=200)
    stream: bool = False
    exports_spans: bool = False
    most_cost_usd: float | None = Field(
        default=None, ge=0, le=1000, description="What a spend cap counts for each answer"
    )


class Recorded(Frozen):
    """A metadata column of each task, or else a stored file of answers."""

    column: str = Field(default="", max_length=200)
    file_id: UUID | None = None
    file_name: str = ""


class Setup(Frozen):
    """How an agent works, beyond its model, instructions and skills."""

    kind: Kind = "built_in"
    tools: tuple[ToolName, ...] = ()
    mcp_servers: tuple[str, ...] = Field(default=(), max_length=10)
    max_steps: int = Field(default=20, ge=1, le=200)
    max_seconds: int = Field(default=600, ge=1, le=3600)
    endpoint: Endpoint | None = None
    recorded: Recorded | None = None

    @property
    def addresses(self) -> list[str]:
        return [self.endpoint.url] if self.endpoint else list(self.mcp_servers)


class SkillRef(Frozen):
    skill_id: UUID
    version_id: UUID
    name: str
    number: int

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"


class AgentSpec(Setup):
    """What answers a task. A bare model is the simplest one."""

    label: str
    agent_id: UUID | None = None
    model: str = ""
    instructions: str = ""
    skills: tuple[SkillRef, ...] = ()
