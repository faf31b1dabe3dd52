"""Starting and finding evaluation jobs, each of which is an ordinary run."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import PurePosixPath
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.agent_api import services, types
from apps.agent_api.judges import METRICS, default_judge_model
from apps.agent_api.models import AgentDataset, EvaluationJob
from apps.agent_api.results import results_name
from apps.agents.catalogue import spec_of
from apps.agents.models import Agent
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.selectors import benchmarks, datasets_of
from apps.benchmarks.services import Design, save_benchmark
from apps.core.ids import new_id
from apps.grading.definitions import as_stored
from apps.runs.services import RunOptions, start_run

# The client's last retry follows two timeouts and two waits, each of a minute at most.
RETRIED_WITHIN = timedelta(minutes=5)
LONGEST = {"llm_model_id": 300, "judge_model": 300, "notes": 10_000}


@dataclass(frozen=True)
class JobRequest:
    metrics: list[str]
    evalset_name: str = ""
    evalset_file: services.Rows | None = None
    file_name: str = ""
    llm_model_id: str = ""
    judge_model: str = ""
    notes: str = ""
    override_configuration: str = ""
    is_retry: bool = False

    def check(self) -> None:
        if not self.metrics or set(self.metrics) - set(METRICS):
            raise ValidationError(f"metrics must be one or both of {' and '.join(METRICS)}.")
        if bool(self.evalset_name) == bool(self.evalset_file):
            raise ValidationError("Send exactly one of evalset_name and evalset_file.")
        if self.override_configuration.strip() not in ("", "{}"):
            raise ValidationError(
                "override_configuration is not supported. Update the agent, or send llm_model_id."
            )
        for name, longest in LONGEST.items():
            if len(getattr(self, name)) > longest:
                raise ValidationError(f"{name} has at most {longest:,} characters.")

    def digest(self, actor: Actor) -> str:
        source = self.evalset_file.digest() if self.evalset_file else self.evalset_name
        asked = [self.metrics, source, self.file_name, self.llm_model_id, self.judge_model]
        return hashlib.sha256(
            json.dumps([str(actor.user.pk), self.notes, *asked]).encode()
        ).hexdigest()

    @property
    def stem(self) -> str:
        """Safe in a dataset's name, and short enough to leave room for an id."""
        from_file = re.sub(r"[^\w .-]", "_", PurePosixPath(self.file_name).stem)
        return (self.evalset_name or from_file or "upload")[:150]


def jobs_of(agent: Agent) -> QuerySet[EvaluationJob]:
    return agent.jobs.select_related("run__started_by").order_by("-created_at")


def get_job(agent: Agent, job_id: UUID) -> EvaluationJob:
    if job := jobs_of(agent).filter(id=job_id).first():
        return job
    raise Http404("The agent has no such evaluation job.")


@transaction.atomic
def start_job(*, actor: Actor, agent: Agent, asked: JobRequest) -> EvaluationJob:
    asked.check()
    digest = asked.digest(actor)
    # A retry waits here for the request that it repeats, and then finds that one's job.
    services.lock_agent(agent)
    if asked.is_retry:
        recent = jobs_of(agent).filter(created_at__gt=timezone.now() - RETRIED_WITHIN)
        if started := recent.filter(request_digest=digest).first():
            return started

    job_id, metrics = new_id(), [name for name in METRICS if name in asked.metrics]
    if rows := asked.evalset_file:
        name = f"{asked.stem}_{job_id}"
        link = services.create(actor=actor, agent=agent, kind="evaluate", name=name, rows=rows)
    else:
        link = services.get_link(agent, "evaluate", asked.evalset_name)
    design = Design(
        name=f"{agent.name[:95]} on {asked.stem[:100]}",
        dataset_ids=[link.dataset_id],
        choices=_choices(agent, link, asked.llm_model_id),
        judge_model=asked.judge_model or default_judge_model(agent),
        criteria=[METRICS[name] for name in metrics],
    )
    run = start_run(
        benchmark=_evaluation(agent, design), started_by=actor.user, options=RunOptions()
    )
    return agent.jobs.create(
        id=job_id,
        run=run,
        metrics=metrics,
        notes=asked.notes,
        request_digest=digest,
        results_name=results_name(asked.stem, job_id),
    )


def _choices(agent: Agent, link: AgentDataset, model: str) -> Choices:
    names_a_model = model not in ("", "default")
    if "response" in types.REQUIRED[link.type]:
        if names_a_model:
            raise ValidationError(
                f"“{link.name}” holds its own responses, so llm_model_id would have no effect."
            )
        return Choices(recorded_column="response")
    if names_a_model:
        return Choices(models=(model,), base_agent_id=agent.id)
    if not agent.model and spec_of(agent).kind == "built_in":
        raise ValidationError(
            "The agent has no model. Update it with an llm_model_id such as openai:gpt-4o-mini, "
            "or send one with the job."
        )
    return Choices(agent_ids=(agent.id,))


def _evaluation(agent: Agent, design: Design) -> Benchmark:
    """Jobs that ask the same thing share an evaluation, so that its runs show a trend."""
    alike = benchmarks(agent.workspace).filter(
        runs__agent_job__agent=agent,
        links__dataset__in=design.dataset_ids,
        choices=design.choices.model_dump(mode="json"),
        criteria=as_stored(design.criteria or ()),
        judge_model=design.judge_model,
    )
    if (found := alike.order_by("created_at").last()) and len(datasets_of(found)) == 1:
        return found
    return save_benchmark(benchmark=Benchmark(workspace=agent.workspace), design=design)
