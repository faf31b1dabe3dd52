"""Writes to evaluations and criteria that need their runs."""

from uuid import UUID

from django.core.exceptions import ValidationError
from pydantic import Field

from apps.accounts.api_access import ApiRequest
from apps.benchmarks.schemas import BenchmarkChangeIn, BenchmarkOut
from apps.benchmarks.selectors import benchmarks, usual_judge_model
from apps.benchmarks.services import save_benchmark
from apps.core.api import Archived, Input, Schema, router
from apps.datasets.selectors import datasets, draft_tasks
from apps.engine.failures import CallError
from apps.grading.definitions import Definition
from apps.runs import services, trials

writes = router("Evaluations")


# Here, since all the methods of one path must be on one router.
@writes.patch("/benchmarks/{evaluation_id}", response=BenchmarkOut)
def update_benchmark(
    request: ApiRequest, evaluation_id: UUID, body: BenchmarkChangeIn
) -> BenchmarkOut:
    """Its past runs keep what they started with."""
    benchmark = benchmarks(request.auth.workspaces).find(evaluation_id)
    save_benchmark(benchmark=benchmark, design=body.applied_to(benchmark))
    return BenchmarkOut.of(benchmark, request.auth.organization.id)


@writes.delete("/benchmarks/{evaluation_id}", response=Archived)
def archive_benchmark(request: ApiRequest, evaluation_id: UUID) -> Archived:
    """Its runs that are going are stopped."""
    benchmark = benchmarks(request.auth.workspaces).find(evaluation_id)
    services.archive_with_runs(actor=request.auth, benchmark=benchmark)
    return Archived(id=evaluation_id, archived=True)


class CriterionTrialIn(Input):
    definition: Definition
    judge_model: str = Field(default="", max_length=300)
    sample_answer: str = ""


class TriedTaskOut(Schema):
    task_id: UUID
    prompt: str
    answer: str
    answer_origin: str
    score: float | None
    passed: bool | None
    reason: str


class CriterionTrialOut(Schema):
    passed: int
    errors: int
    cost_usd: float | None
    tasks: list[TriedTaskOut]


@writes.post("/datasets/{dataset_id}/criteria/try", response=CriterionTrialOut)
def try_criterion(
    request: ApiRequest, dataset_id: UUID, body: CriterionTrialIn
) -> CriterionTrialOut:
    """Grades five tasks with an unsaved criterion. No agent is asked."""
    dataset = datasets(request.auth.workspaces).find(dataset_id)
    try:
        trial = trials.try_criterion(
            workspace=dataset.workspace,
            tasks=draft_tasks(dataset),
            criterion=body.definition,
            judge_model=body.judge_model or usual_judge_model(dataset.workspace),
            sample_answer=body.sample_answer,
        )
    except CallError as error:
        raise ValidationError(error.message) from None
    tasks = [
        TriedTaskOut(
            task_id=row.task.task_id,
            prompt=row.task.prompt,
            answer=row.answer.text,
            answer_origin=row.answer.origin,
            **vars(row.verdict),
        )
        for row in trial.rows
    ]
    cost = None if trial.cost is None else float(trial.cost)
    return CriterionTrialOut(passed=trial.passed, errors=trial.errors, cost_usd=cost, tasks=tasks)
