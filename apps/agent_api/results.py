"""The dataset that a job leaves when its run ends."""

from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.agent_api import services
from apps.agent_api.judges import METRICS
from apps.agent_api.models import AgentDataset, EvaluationJob
from apps.agents.models import Agent
from apps.core.ids import new_id
from apps.datasets import drafts
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.datasets.selectors import draft_tasks
from apps.runs.models import Attempt, Outcome, Run
from apps.runs.selectors import batches
from apps.runs.services import lock_run

TYPE = "evaluation_run_result"
BLANK_CONTEXT: dict[str, Any] = {"guideline": "", "knowledge": []}  # Clients index every row.
ROW_STATUS: dict[str, str] = {Outcome.NOT_RUN: "not_run", Outcome.AGENT_ERROR: "failed"}


def results_name(stem: str, unique: UUID) -> str:
    return f"{stem}_{unique}_results"


def with_results_saved(job: EvaluationJob) -> EvaluationJob:
    """The job, with its results saved if its run has ended. Clients fetch them at once."""
    if job.run.finished_at and not job.has_results:
        _save_once(job)
    return job


def bring_up_to_date(agent: Agent, name: str) -> None:
    """For a client that asks for a job's results by a name that it already knows."""
    for job in agent.jobs.filter(results_name=name).exclude(results_saved_at=None):
        if not with_results_saved(job).has_results:
            raise ValidationError("This job is running again. Fetch its results when it ends.")


@transaction.atomic
def _save_once(job: EvaluationJob) -> None:
    run, agent = job.run, services.lock_agent(job.agent)
    locked = EvaluationJob.objects.select_for_update(no_key=True)
    job.refresh_from_db(fields=["results_name", "results_saved_at"], from_queryset=locked)
    lock_run(run)
    if job.has_results or not run.finished_at:
        return
    if not agent.archived_at:  # Its datasets went with it.
        _write(_link_for(job, agent), run)
    job.results_saved_at = run.settled_at
    job.save(update_fields=["results_name", "results_saved_at"])


def _link_for(job: EvaluationJob, agent: Agent) -> AgentDataset:
    """The set of the job's earlier results, or else a new one."""
    earlier = services.links_of(agent, "evaluate").filter(name=job.results_name, type=TYPE)
    if job.results_saved_at and (link := earlier.first()):
        return link
    if not job.results_name or agent.dataset_links.filter(name=job.results_name).exists():
        job.results_name = results_name("job", new_id())
    name, owner = job.results_name, job.run.started_by
    dataset = datasets.create_dataset(workspace=agent.workspace, owner=owner, name=name)
    return AgentDataset(dataset=dataset, agent=agent, kind="evaluate", type=TYPE, name=name)


def _write(link: AgentDataset, run: Run) -> None:
    dataset = link.dataset
    datasets.lock(dataset)
    with drafts.changing(dataset):
        drafts.retire(dataset, draft_tasks(dataset))
    # Not through an import, whose checks could refuse a row and so leave the job without results.
    for attempts in batches(run, range(1)):
        drafts.append(dataset, list(map(_row, attempts)))
    # Nobody removed the rows that it replaces, so only the first version has an author.
    author = None if dataset.latest_version else run.started_by
    message = "Results of an evaluation job"
    link.last_version = datasets.save_version(
        dataset=dataset, author=author, message=message
    ).number
    link.save()


def _row(attempt: Attempt) -> TaskContent:
    task = attempt.revision
    blank = {name: empty for name, empty in BLANK_CONTEXT.items() if name not in task.context}
    outcome = {
        "response": attempt.answer or "",
        "status": ROW_STATUS.get(attempt.outcome, "completed"),
        "results": _results(attempt),
    }
    return TaskContent(
        key=task.key,
        earlier_messages=task.earlier_messages,
        prompt=task.prompt,
        golden=task.golden,
        context=task.context,
        metadata=blank | task.metadata | outcome,
        origin=task.origin,  # So that an erasure finds this copy too.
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
