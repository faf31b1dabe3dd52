"""The dataset that a job leaves when its run ends."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from apps.agent_api import services
from apps.agent_api.judges import METRICS
from apps.agent_api.models import AgentDataset, EvaluationJob
from apps.agents.models import Agent
from apps.core.ids import new_id
from apps.datasets import services as datasets
from apps.datasets.models import Dataset, Revision
from apps.runs.models import Attempt, Outcome, Run
from apps.runs.selectors import graded_attempts
from apps.runs.services import lock_run

ROWS_AT_ONCE = 200
BLANK_CONTEXT: dict[str, Any] = {"guideline": "", "knowledge": []}  # Clients index every row.
ROW_STATUS: dict[str, str] = {Outcome.NOT_RUN: "not_run", Outcome.AGENT_ERROR: "failed"}


def results_name(stem: str, unique: UUID) -> str:
    return f"{stem}_{unique}_results"


def settled(job: EvaluationJob) -> EvaluationJob:
    """The job, with its results saved if its run has ended. Clients fetch them at once."""
    if job.run.finished_at and not job.results_saved_at:
        _save_once(job)
    return job


@transaction.atomic
def _save_once(job: EvaluationJob) -> None:
    run, agent = job.run, services.lock_agent(job.agent)
    locked = EvaluationJob.objects.select_for_update(no_key=True)
    job.refresh_from_db(fields=["results_name", "results_saved_at"], from_queryset=locked)
    lock_run(run)
    if job.results_saved_at or not run.finished_at:
        return
    if not agent.archived_at:  # Its datasets went with it.
        if not job.results_name or agent.dataset_links.filter(name=job.results_name).exists():
            job.results_name = results_name("job", new_id())
        _create_dataset(agent, run, job.results_name)
    job.results_saved_at = timezone.now()
    job.save(update_fields=["results_name", "results_saved_at"])


def _create_dataset(agent: Agent, run: Run, name: str) -> None:
    dataset = datasets.create_dataset(workspace=agent.workspace, owner=run.started_by, name=name)
    # Not through an import, whose checks could refuse a row and so leave the job without results.
    for attempts in _batches(run):
        Revision.objects.bulk_create(_row(dataset, attempt) for attempt in attempts)
    dataset.last_position = run.task_count
    dataset.save(update_fields=["last_position"])
    version = datasets.save_version(
        dataset=dataset, author=run.started_by, message="Results of an evaluation job"
    )
    AgentDataset.objects.create(
        dataset=dataset,
        agent=agent,
        kind="evaluate",
        type="evaluation_run_result",
        name=name,
        last_version=version.number,
    )


def _batches(run: Run) -> Iterator[list[Attempt]]:
    attempts = graded_attempts(run).select_related("revision")
    for start in range(1, run.task_count + 1, ROWS_AT_ONCE):
        numbers = (start, start + ROWS_AT_ONCE - 1)
        yield list(attempts.filter(cell_number=0, task_number__range=numbers))


def _row(dataset: Dataset, attempt: Attempt) -> Revision:
    task = attempt.revision
    blank = {name: empty for name, empty in BLANK_CONTEXT.items() if name not in task.context}
    outcome = {
        "response": attempt.answer or "",
        "status": ROW_STATUS.get(attempt.outcome, "completed"),
        "results": _results(attempt),
    }
    return Revision(
        dataset=dataset,
        task_id=new_id(),
        position=attempt.task_number,
        first_version=dataset.draft_version,
        key=task.key,
        earlier_messages=task.earlier_messages,
        prompt=task.prompt,
        golden=task.golden,
        context=task.context,
        metadata=blank | task.metadata | outcome,
    )


def _results(attempt: Attempt) -> dict[str, Any]:
    if attempt.outcome == Outcome.AGENT_ERROR:
        return {"error": attempt.error}
    grades = {grade.criterion.name: grade for grade in attempt.grades.all()}
    return {
        metric: {
            "score": grade.score,
            "metadata": {"error" if grade.score is None else "reason": grade.reason},
        }
        for metric, judge in METRICS.items()
        if (grade := grades.get(judge.name))
    }
