from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from django.urls import reverse
from pydantic import BeforeValidator, Field, StrictBool

from apps.benchmarks.schemas import DesignIn
from apps.benchmarks.selectors import workflows_of
from apps.core.api import Input, Paging, Schema
from apps.core.messages import ToolCall
from apps.core.stored_files import FileRef
from apps.datasets.schemas import FileIn, ImportReport
from apps.grading.definitions import Definition
from apps.runs import caps
from apps.runs.comparing import Show
from apps.runs.estimate import Estimate, estimate_of
from apps.runs.headline import headline
from apps.runs.models import Attempt, Grade, Outcome, Overrule, Run, Status, StopReason
from apps.runs.results import Summary
from apps.runs.selectors import BrokenTask, broken_tasks_of
from apps.runs.services import MOST_REPEATS, RunOptions
from apps.runs.summary import summary_of


class Progress(Schema):
    id: UUID
    # During an upgrade, a newer worker may store a status that this process does not know.
    status: Annotated[
        Status | Literal["UNKNOWN"],
        BeforeValidator(lambda s: s if s in Status.values else "UNKNOWN"),
    ]
    done: int
    total: int
    seconds_left: float | None
    finished_at: datetime | None


class RunDataset(Schema):
    id: UUID
    name: str
    version: int


class RunOut(Summary, Progress):
    org_id: UUID
    evaluation_id: UUID
    topic_id: UUID | None = Field(description="The first of its evaluation's workflows")
    number: int
    path: str = Field(description="The run's page")
    stop_reason: StopReason | None
    stop_note: str | None = Field(description="Which cap stopped it")
    error: str | None
    headline: str
    axis: str
    judge_model: str | None
    threshold: float | None
    runs_per_task: int
    concurrency: int
    max_cost_usd: float | None
    charged_usd: float | None = Field(description="Against its cap, with calls that were lost")
    max_output_tokens: int
    stop_when_decided: bool
    is_sequential: bool = Field(description="Whether its figures are the sequential test's")
    fail_on_regression: bool
    baseline_run_id: UUID | None
    is_pinned: bool
    grading_pass: int
    broken_tasks: list[BrokenTask] = Field(description="Those that the gate's checks list")
    task_count: int
    datasets: list[RunDataset]
    unsaved_changes_left_out: bool
    created_at: datetime
    started_at: datetime | None

    @classmethod
    def of(cls, run: Run, **extra: Any) -> Self:
        return cls.of_all([run], **extra)[0]

    @classmethod
    def of_all(cls, runs: Sequence[Run], **extra: Any) -> list[Self]:
        summaries = {run.id: summary_of(run) for run in runs}
        broken = broken_tasks_of({id: s.gate.checks for id, s in summaries.items() if s.gate})
        charged = caps.charged_by_budget(runs)
        return [
            cls._of(
                run,
                summaries[run.id],
                broken_tasks=broken[run.id],
                charged_usd=charged.get(run.budget),
                **extra,
            )
            for run in runs
        ]

    @classmethod
    def _of(cls, run: Run, summary: Summary, **extra: Any) -> Self:
        values = {name: getattr(run, name, None) for name in cls.model_fields} | dict(summary)
        values.update(
            org_id=run.workspace.organization_id,
            evaluation_id=run.benchmark_id,
            topic_id=next((each.id for each in workflows_of(run.benchmark)), None),
            path=reverse("runs:detail", args=[run.workspace.slug, run.id]),
            stop_reason=run.stop_reason or None,
            stop_note=run.stop_note or None,
            error=run.error or None,
            max_cost_usd=run.max_cost,
            is_pinned=run.benchmark.pinned_run_id == run.id,
            headline=str(headline(run, summary)),
            judge_model=run.judge_model or None,
            runs_per_task=run.repeats,
            datasets=[
                RunDataset(id=each.dataset_id, name=each.dataset.name, version=each.number)
                for each in run.versions.all()
            ],
        )
        return cls(**values | extra)


class EstimateOut(Schema):
    tasks: int
    agent_calls: int
    judge_calls: int
    cost_usd: float | None = Field(description="With answers of 300 tokens")
    is_least: bool = Field(description="Tools and endpoints make calls that come on top")
    unpriced: list[str]
    detectable: float | None = Field(description="The smallest difference that it would find")
    summary: str

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        return cls(**vars(estimate), cost_usd=estimate.cost, summary=str(estimate))


class EstimateQuery(Schema):
    runs_per_task: int = Field(default=1, ge=1, le=MOST_REPEATS)


class RunsQuery(Schema):
    limit: int | None = Field(default=None, ge=1, le=1000, description="Default: all of them")
    before: int | None = Field(default=None, ge=1, lt=2**31, description="Only lower run numbers")


class StartedRun(RunOut):
    estimate: EstimateOut

    @classmethod
    def of(cls, run: Run, **extra: Any) -> Self:
        estimate = EstimateOut.of(estimate_of(run.benchmark, repeats=run.repeats))
        return super().of(run, estimate=estimate, **extra)


class FileRunIn(FileIn, DesignIn, RunOptions):
    definitions: list[Definition] = []


class FileRunOut(StartedRun):
    imported: ImportReport


class OverruleIn(Input):
    passed: StrictBool
    reason: str


class OverruleOut(Schema):
    by: str | None = Field(description="The person's email")
    reason: str
    created_at: datetime
    original_score: float | None
    original_passed: bool | None

    @classmethod
    def of(cls, record: Overrule) -> Self:
        values = {name: getattr(record, name, None) for name in cls.model_fields}
        return cls(**values | {"by": record.author and record.author.email})


class GradeOut(Schema):
    """With an overrule, `score` and `passed` are the person's. `reason` is the criterion's."""

    id: str
    name: str
    kind: str
    score: float | None
    passed: bool | None
    reason: str
    error: bool
    session_id: UUID | None
    overrule: OverruleOut | None
    grading_pass: int

    @classmethod
    def of(cls, grade: Grade) -> Self:
        return cls(
            id=str(grade.id),
            name=grade.criterion.name,
            kind=grade.criterion.definition["kind"],
            score=grade.score,
            passed=grade.passed,
            reason=grade.reason,
            error=grade.passed is None,
            session_id=grade.session_id,
            overrule=OverruleOut.of(grade.overrule) if hasattr(grade, "overrule") else None,
            grading_pass=grade.grading_pass,
        )


class AttemptOut(Schema):
    task_id: UUID
    task_number: int
    cell_id: UUID
    label: str
    repeat: int
    prompt: str
    golden: str | None
    metadata: dict[str, Any]
    answer: str | None
    tool_calls: list[ToolCall]
    output_files: list[FileRef]
    outcome: Outcome
    score: float | None
    error: str | None
    grades: list[GradeOut]
    earlier_grades: list[GradeOut] = Field(description="From before a regrade, the latest first")
    session_id: UUID | None
    seconds: float | None
    cost_usd: float | None
    judge_cost_usd: float | None

    @classmethod
    def of(cls, attempt: Attempt, run: Run, cell_ids: list[UUID]) -> Self:
        value, repeat = divmod(attempt.cell_number, run.repeats)
        return cls(
            task_id=attempt.revision.task_id,
            task_number=attempt.task_number,
            cell_id=cell_ids[attempt.cell_number],
            label=run.specs[value].label,
            repeat=repeat + 1,
            prompt=attempt.revision.prompt,
            golden=attempt.revision.golden,
            metadata=attempt.revision.metadata,
            answer=attempt.answer,
            outcome=Outcome(attempt.outcome),
            score=attempt.score,
            error=attempt.error or None,
            grades=list(map(GradeOut.of, attempt.grades.all())),
            earlier_grades=list(map(GradeOut.of, attempt.earlier_grades)),  # type: ignore[attr-defined]
            tool_calls=attempt.tool_calls or [],
            output_files=attempt.output_files or [],
            session_id=attempt.session_id,
            seconds=attempt.seconds,
            cost_usd=None if attempt.cost is None else float(attempt.cost),
            judge_cost_usd=None if attempt.judge_cost is None else float(attempt.judge_cost),
        )


class CellQuery(Schema):
    cell_id: UUID | None = None


class AttemptQuery(Paging, CellQuery):
    limit: int = Field(default=50, ge=1, le=50)
    page_size: int | None = Field(default=None, ge=1, le=50, description="The same as `limit`")
    outcome: Outcome | None = None
    changed_since_pass: int | None = Field(
        default=None, ge=1, le=30_000, description="Only those with another outcome in that pass"
    )


class TaskPaging(Paging):
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,9}$")

    @property
    def after(self) -> int:
        return int(self.cursor or 0)


class BaselineQuery(Schema):
    baseline: UUID | None = Field(
        default=None, description="Default: its baseline run, the pinned run or the run before"
    )


class SharedTaskQuery(TaskPaging, BaselineQuery):
    value: int = Field(default=0, ge=0, description="The index of one of the comparisons")
    show: Show = "regressed"
