from datetime import datetime
from typing import Annotated, Self
from uuid import UUID

from pydantic import Field

from apps.agents.specs import AgentSpec
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.selectors import workflows_of
from apps.benchmarks.services import Design
from apps.core.api import Input, Name, Schema
from apps.datasets.schemas import WorkflowName

ModelName = Annotated[str, Field(max_length=300)]


class DesignIn(Input):
    name: Name
    models: list[ModelName] = []
    agent_ids: list[UUID] = []
    skill_version_ids: list[UUID | None] = Field(default=[], description="null is no skill")
    base_agent_id: UUID | None = None
    recorded_column: str = Field(default="", max_length=200)
    instructions: str = Field(default="", max_length=200_000)
    judge_model: ModelName | None = None
    threshold: float | None = Field(default=None, ge=0, le=100)

    def design(self, dataset_ids: list[UUID]) -> Design:
        return Design(
            name=self.name,
            dataset_ids=dataset_ids,
            choices=Choices.model_validate(self),
            judge_model=self.judge_model or "",
            threshold=self.threshold,
        )


class BenchmarkIn(DesignIn):
    dataset_ids: list[UUID] = Field(min_length=1)


class BenchmarkChangeIn(DesignIn):
    """Fields left out keep their values. Naming one kind of value replaces the other kinds."""

    name: Name = ""
    dataset_ids: list[UUID] = []

    def applied_to(self, benchmark: Benchmark) -> Design:
        given = self.model_dump(by_alias=False, exclude_unset=True)
        kept = dict(Choices.model_validate(benchmark.choices))
        if given.keys() & {"models", "agent_ids", "skill_version_ids", "recorded_column"}:
            stays = ["base_agent_id"] if self.models or self.skill_version_ids else []
            stays += ["instructions"] if self.models else []
            kept = {name: kept[name] for name in stays}
        now = {name: getattr(benchmark, name) for name in ("name", "judge_model", "threshold")}
        linked = given.pop("dataset_ids", [link.dataset_id for link in benchmark.links.all()])
        return DesignIn(**now | kept | given).design(linked)


class BenchmarkOut(Schema):
    id: UUID
    org_id: UUID
    workspace_id: UUID
    name: str
    axis: str
    values: list[AgentSpec]
    dataset_ids: list[UUID]
    workflows: list[WorkflowName] = Field(description="Those of its datasets")
    judge_model: str | None
    threshold: float | None
    run_count: int
    pinned_run_id: UUID | None
    created_at: datetime

    @classmethod
    def of(cls, benchmark: Benchmark, org_id: UUID) -> Self:
        return cls(
            id=benchmark.id,
            org_id=org_id,
            workspace_id=benchmark.workspace_id,
            name=benchmark.name,
            axis=benchmark.axis,
            values=benchmark.specs,
            workflows=workflows_of(benchmark),
            dataset_ids=[link.dataset_id for link in benchmark.links.all()],
            judge_model=benchmark.judge_model or None,
            threshold=benchmark.threshold,
            run_count=benchmark.run_count,
            pinned_run_id=benchmark.pinned_run_id,
            created_at=benchmark.created_at,
        )


class LinkOut(Schema):
    id: UUID
    evaluation_id: UUID
    dataset_id: UUID
    order: int
