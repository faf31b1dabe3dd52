from dataclasses import replace
from datetime import datetime
from uuid import UUID

from pydantic import Field

from apps.accounts.api_access import WorkspaceScope
from apps.core.api import Input, Schema
from apps.workflows.decisions import MOST_AT_ONCE
from apps.workflows.taxonomy import Description


class WorkflowQuery(WorkspaceScope):
    archived: bool = Field(default=False, description="List the archived ones instead")


class InWorkspace(Input):
    workspace_id: UUID | None = Field(default=None, description="Default: the key's")


class WorkflowOut(Schema):
    id: UUID
    workspace_id: UUID
    name: str
    description: str
    examples: list[str]
    agents: list[str] = Field(description="Every chat of these agents is filed here")
    skills: list[str] = Field(description="Every chat that uses these skills is filed here")
    created_at: datetime
    archived_at: datetime | None
    merged_into_id: UUID | None


class WorkflowChange(Input):
    """What is left out stays as it is. A list replaces the whole list."""

    name: str = ""
    description: str = ""
    examples: list[str] = []
    agents: list[str] = []
    skills: list[str] = []

    def applied_to(self, before: Description) -> Description:
        return replace(before, **self.model_dump(include=set(vars(before)), exclude_unset=True))


class WorkflowIn(WorkflowChange, InWorkspace):
    name: str


class MergeIn(Input):
    into_id: UUID


class DecisionsIn(Input):
    session_ids: list[UUID] = Field(min_length=1, max_length=MOST_AT_ONCE)
    belongs: bool = True


class DecisionsOut(Schema):
    decided: int


class WalkOut(Schema):
    done: int
    total: int = Field(description="0 until it has begun")
    seconds_left: float | None
    is_stopped: bool


class FilingOut(Schema):
    model: str
    is_loaded: bool
    problem: str = Field(description="Why the model cannot be used, or empty")
    waiting: int = Field(description="New chats that are not filed yet")
    walk: WalkOut | None = Field(description="Null once past chats have caught up")


class SuggestionOut(Schema):
    id: UUID
    workspace_id: UUID
    name: str
    description: str
    size: int
    session_ids: list[UUID] = Field(description="The most typical first")
    examples: list[str] = Field(default=[], description="How its most typical chats begin")
    is_rejected: bool


class AcceptIn(Input):
    name: str = Field(default="", description="Default: the suggestion's")
