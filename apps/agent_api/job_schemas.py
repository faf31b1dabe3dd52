"""A run in the shapes of an evaluation job."""

from datetime import datetime
from typing import Self
from uuid import UUID

from pydantic import BaseModel

from apps.agent_api.judges import METRICS
from apps.agent_api.models import EvaluationJob
from apps.runs.models import Status
from apps.runs.results import ValueResult
from apps.runs.summary import summary_of

STATUSES: dict[str, str] = {
    Status.PENDING: "pending",
    Status.RUNNING: "processing",
    Status.EVALUATING: "processing",
    Status.COMPLETED: "completed",
    Status.FAILED: "failed",
    Status.STOPPED: "cancelled",
}


class JobCreated(BaseModel):
    id: UUID
    run_id: UUID


class Metric(BaseModel):
    """`score` is the share that passed of the answers with a verdict."""

    score: float | None = None
    num_graded: int = 0
    num_judge_errors: int = 0


class Counts(BaseModel):
    num_predictions: int
    num_processed_predictions: int
    num_successful_predictions: int
    num_failed_predictions: int


class Round(Counts):
    id: UUID
    run_id: UUID
    created_at: datetime
    status: str
    error: str | None
    user_email: str
    notes: str | None
    processing_started_at: datetime | None
    finished_at: datetime | None
    results_dataset_name: str | None
    summary_results: dict[str, Metric]

    @classmethod
    def of(cls, job: EvaluationJob) -> Self:
        run = job.run
        value = summary_of(run).values[0]
        answered = value.passed + value.failed + value.judge_errors
        return cls(
            id=job.id,
            run_id=run.id,
            created_at=job.created_at,
            status=STATUSES[run.status],
            error=run.error or None,
            user_email=run.started_by.email if run.started_by else "",
            notes=job.notes or None,
            processing_started_at=run.started_at,
            finished_at=run.finished_at,
            results_dataset_name=job.results_name if job.has_results else None,
            summary_results={
                f"{name}_score": _metric(value, name) for name in job.metrics if run.finished_at
            },
            num_predictions=run.total,
            num_processed_predictions=answered + value.agent_errors,
            num_successful_predictions=answered,
            num_failed_predictions=value.agent_errors,
        )


class JobList(BaseModel):
    evaluation_rounds: list[Round]


class JobMetadata(BaseModel):
    status: str
    error: str | None
    run_id: UUID
    dataset_name: str
    metrics: dict[str, Metric]
    job_metadata: Counts

    @classmethod
    def of(cls, job: EvaluationJob) -> Self:
        listed = Round.of(job)
        return cls(
            status=listed.status,
            error=listed.error,
            run_id=listed.run_id,
            dataset_name=listed.results_dataset_name or "",  # The client refuses a null.
            metrics=listed.summary_results,
            job_metadata=Counts.model_validate(listed.model_dump()),
        )


def _metric(value: ValueResult, name: str) -> Metric:
    for each in value.criteria:
        if each.name == METRICS[name].name:
            graded = each.passed + each.failed
            return Metric(score=each.pass_rate, num_graded=graded, num_judge_errors=each.errors)
    return Metric()
