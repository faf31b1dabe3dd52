from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from apps.core.api import Input, Listed, Name, Paged, Paging, Schema
from apps.core.messages import Message
from apps.core.stored_files import FileRef
from apps.datasets import selectors
from apps.datasets.content import MOST_FILES
from apps.datasets.files.columns import ColumnChoice
from apps.datasets.from_traces import MOST_TURNS
from apps.datasets.models import Dataset, Revision
from apps.datasets.tagging import workflows_of
from apps.grading.definitions import Definition

Description = Annotated[str, Field(max_length=2000)]


Workflows = Annotated[list[str], Field(max_length=100, description="Ids or names")]


class WorkflowName(Schema):
    id: UUID
    name: str


class DatasetRow(Schema):
    id: UUID
    org_id: UUID
    workspace_id: UUID
    name: str
    description: str
    owner_id: UUID | None
    visibility: Literal["workspace"]
    latest_version: int | None
    workflows: list[WorkflowName]
    created_at: datetime

    @classmethod
    def fields_of(cls, dataset: Dataset, org_id: UUID) -> dict[str, Any]:
        values = {name: getattr(dataset, name, None) for name in DatasetRow.model_fields}
        return values | {
            "org_id": org_id,
            "visibility": "workspace",
            "latest_version": dataset.latest_version or None,
            "workflows": workflows_of(dataset),
        }


class UnsavedChanges(Schema):
    added: int
    changed: int
    removed: int
    criteria_changed: bool


class DatasetOut(DatasetRow):
    task_count: int
    criteria: list[Definition]
    has_unsaved_changes: bool
    unsaved: UnsavedChanges

    @classmethod
    def of(cls, dataset: Dataset, **extra: Any) -> Self:
        changes = selectors.unsaved_changes(dataset)
        return cls(
            **cls.fields_of(dataset, dataset.workspace.organization_id),
            task_count=changes.task_count,
            criteria=dataset.draft_criteria,
            has_unsaved_changes=bool(changes),
            unsaved=UnsavedChanges.model_validate(changes),
            **extra,
        )


class ImportReport(Schema):
    rows: int
    skipped_rows: int
    prompt_column: str
    golden_column: str | None
    notes: list[str]


class ImportedDataset(DatasetOut):
    imported: ImportReport


class Origin(Schema):
    session_id: UUID
    trace_id: str


class ItemOut(Schema):
    id: UUID
    dataset_id: UUID
    prompt: str = Field(description="The user's last message")
    messages: list[Message] = Field(description="The whole conversation, ending in the prompt")
    golden: str | None
    context: dict[str, Any]
    metadata: dict[str, Any]
    criteria: list[Definition]
    input_files: list[FileRef]
    expected_files: list[FileRef]
    origin: Origin | None = Field(description="The trace that it was copied from")

    @classmethod
    def of(cls, task: Revision) -> Self:
        return cls(
            **{name: getattr(task, name) for name in cls.model_fields} | {"id": task.task_id}
        )


class ItemQuery(Paging):
    version: int | None = Field(default=None, ge=1, description="Default: the working copy")
    query: str = Field(default="", max_length=500)
    metadata: Listed[str] = Field(default=[], description="Each is key=value")


class ExportQuery(Schema):
    version: int | None = Field(default=None, ge=1, description="Default: the working copy")
    format: Literal["csv", "jsonl", "chat", "zip"] = "jsonl"


class DiffQuery(Paging):
    old: int | None = Field(default=None, alias="from", ge=0, description="Default: the one before")
    new: int | None = Field(default=None, alias="to", ge=0, description="Default: the working copy")
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,9}$")


class ItemChange(Schema):
    before: ItemOut | None
    after: ItemOut | None


class Diff(Paged[ItemChange], UnsavedChanges):
    pass


class DatasetChange(Input):
    name: Name | None = None
    description: Description | None = None
    workflows: Workflows | None = None


class CopyIn(Input):
    name: Name | None = None


class VersionOut(Schema):
    id: UUID
    dataset_id: UUID
    number: int
    message: str
    task_count: int
    created_at: datetime


class UploadOut(Schema):
    id: UUID
    name: str


class DatasetIn(Input):
    name: Name
    description: Description = ""
    workflows: Workflows = []
    workspace_id: UUID | None = None


class FileIn(Input):
    upload_id: UUID
    workspace_id: UUID | None = None
    prompt_column: str | None = None
    golden_column: str | None = None
    input_columns: list[str] = []
    sheet: str | None = None
    skip_bad_rows: bool = False

    @property
    def choice(self) -> ColumnChoice:
        return ColumnChoice(self.prompt_column, self.golden_column, self.input_columns, self.sheet)


class ImportIn(FileIn):
    name: Name | None = None
    dataset_id: UUID | None = None
    replace: bool = False
    definitions: list[Definition] | None = Field(default=None, description="Replace its criteria")

    @model_validator(mode="after")
    def names_one_target(self) -> Self:
        if (self.name is None) == (self.dataset_id is None):
            raise ValueError("give either name or datasetId")
        return self


class ItemChangeIn(Input):
    prompt: str = ""
    must_pass: bool | None = Field(default=None, description="Any failure of it misses the gate")
    golden: str | None = None
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    criteria: list[Definition] = []
    earlier_messages: list[Message] = []
    input_upload_ids: list[UUID] = Field(default=[], max_length=MOST_FILES)
    expected_upload_ids: list[UUID] = Field(default=[], max_length=MOST_FILES)


class ItemIn(ItemChangeIn):
    prompt: str


class FromTracesIn(Input):
    session_ids: list[UUID] = Field(default=[], max_length=MOST_TURNS)
    trace_ids: list[UUID] = Field(default=[], max_length=MOST_TURNS)
    every_turn: bool = False
    keep_answers: bool = False


class AddedFromTraces(Schema):
    added: int
    already_there: int
    without_text: int


class CriteriaIn(Input):
    definitions: list[Definition]
    remove_from_tasks: list[str] = Field(
        default=[], max_length=1000, description="Names to drop from every task's own criteria"
    )


class VersionIn(Input):
    message: str = Field(default="", max_length=500)
