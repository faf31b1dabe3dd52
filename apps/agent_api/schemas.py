"""The shapes of `/v1/agents`, whose names are snake_case."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from apps.agent_api import types
from apps.agent_api.models import AgentDataset
from apps.core.api import Name
from apps.datasets.models import Version


class Settings(BaseModel):
    system_prompt: str | None = None
    no_retrieval_system_prompt: str | None = None
    filter_prompt: str | None = None
    datastore_ids: list[str] | None = None
    suggested_queries: list[str] | None = None
    agent_configs: dict[str, dict[str, Any] | None] | None = None
    llm_model_id: str | None = Field(default=None, max_length=300)


class AgentIn(Settings):
    name: Name
    description: str | None = Field(default=None, max_length=2000)


class AgentCreated(BaseModel):
    id: UUID
    datastore_ids: list[str]


class AgentRow(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: UUID
    name: str
    description: str


class AgentList(BaseModel):
    agents: list[AgentRow]
    next_cursor: str | None
    total_count: int


class AgentMetadata(Settings):
    name: str
    description: str


class DatasetWritten(BaseModel):
    name: str
    type: str
    version: str

    @classmethod
    def of(cls, link: AgentDataset) -> "DatasetWritten":
        return cls(name=link.name, type=link.type, version=version_name(link.last_version))


class VersionMetadata(BaseModel):
    name: str
    version: str
    type: str
    created_at: datetime
    status: Literal["validated"] = "validated"
    row_schema: dict[str, Any] = Field(serialization_alias="schema")
    num_samples: int
    dataset_id: UUID

    @classmethod
    def of(cls, link: AgentDataset, version: Version) -> "VersionMetadata":
        return cls(
            name=link.name,
            version=version_name(version.number),
            type=link.type,
            created_at=version.created_at,
            row_schema=types.schema_of(link.type),
            num_samples=version.task_count,
            dataset_id=link.dataset_id,
        )


class DatasetList(BaseModel):
    dataset_summaries: list[VersionMetadata]
    total_count: int


def version_name(number: int) -> str:
    """Opaque to clients, and in order when sorted as text."""
    return f"v{number:010}"
