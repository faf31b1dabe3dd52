import hashlib
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from typing import IO, cast

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Func, QuerySet, TextField
from django.db.models.expressions import RawSQL
from django.http import Http404

from apps.accounts.actors import Actor
from apps.agent_api import types
from apps.agent_api.models import AgentDataset
from apps.agents import catalogue
from apps.agents.models import Agent
from apps.benchmarks.models import Benchmark
from apps.core.errors import ApiError
from apps.datasets import selectors
from apps.datasets import services as datasets
from apps.datasets.files.columns import ColumnChoice, plain
from apps.datasets.importing import Options, import_tasks
from apps.runs.models import Run
from apps.runs.services import stop_run


@dataclass(frozen=True)
class Rows:
    """An uploaded file of one type. The client repeats a request whose reply it lost."""

    type: str
    file: IO[bytes]
    is_retry: bool

    def digest(self) -> str:
        self.file.seek(0)
        return hashlib.file_digest(cast(BufferedIOBase, self.file), "sha256").hexdigest()


def links_of(agent: Agent, kind: str) -> QuerySet[AgentDataset]:
    return agent.dataset_links.filter(kind=kind, dataset__archived_at=None).select_related(
        "dataset"
    )


def get_link(agent: Agent, kind: str, name: str) -> AgentDataset:
    if link := links_of(agent, kind).filter(name=name).first():
        return link
    raise Http404(f"The agent has no {kind} dataset named “{name}”.")


def lock_agent(agent: Agent) -> Agent:
    return Agent.objects.select_for_update(no_key=True).get(id=agent.id)


@transaction.atomic
def create(*, actor: Actor, agent: Agent, kind: str, name: str, rows: Rows) -> AgentDataset:
    if (
        not name.strip(". ")
        or len(name) > 200
        or set(name) & set("/?#%\\")
        or not name.isprintable()
    ):
        raise ValidationError("A dataset's name has 1 to 200 characters, and none of / ? # % \\.")
    lock_agent(agent)
    agent.dataset_links.filter(kind=kind, name=name, dataset__archived_at__isnull=False).delete()
    if existing := links_of(agent, kind).filter(name=name).first():
        if rows.is_retry and (existing.last_digest, existing.last_version) == (rows.digest(), 1):
            return existing
        raise ApiError(
            409, f"The agent has a {kind} dataset named “{name}”. Append to it, or delete it."
        )
    dataset = datasets.create_dataset(workspace=agent.workspace, owner=actor.user, name=name)
    link = AgentDataset(dataset=dataset, agent=agent, kind=kind, type=rows.type, name=name)
    return _add(actor, link, rows, "Created through the agent API")


@transaction.atomic
def append(*, actor: Actor, agent: Agent, kind: str, name: str, rows: Rows) -> AgentDataset:
    lock_agent(agent)
    link = get_link(agent, kind, name)
    if rows.type != link.type:
        raise ValidationError(f"This dataset was created as a {link.type}, not a {rows.type}.")
    if rows.is_retry and link.last_digest == rows.digest():
        return link
    datasets.lock(link.dataset)
    if changes := selectors.unsaved_changes(link.dataset):
        raise ApiError(
            409,
            f"The dataset has unsaved changes in the dashboard ({changes}). Save or discard them.",
        )
    return _add(actor, link, rows, "Appended through the agent API")


def _add(actor: Actor, link: AgentDataset, rows: Rows, message: str) -> AgentDataset:
    options = Options(
        ColumnChoice("prompt", "reference"), check=partial(types.check_row, link.type)
    )
    import_tasks(dataset=link.dataset, file=rows.file, options=options)
    _respell_required_names(link)
    version = datasets.save_version(dataset=link.dataset, author=actor.user, message=message)
    link.last_digest, link.last_version = rows.digest(), version.number
    link.save()
    return link


def _respell_required_names(link: AgentDataset) -> None:
    """An import keeps a column headed `Response` as it is, and readers look for `response`."""
    added = selectors.written_in_draft(link.dataset).order_by()
    keys = added.annotate(
        name=Func("metadata", function="jsonb_object_keys", output_field=TextField())
    )
    for key in list(keys.values_list("name", flat=True).distinct()):
        if (name := plain(key)) != key and name in types.REQUIRED[link.type]:
            renamed = "(metadata - %s::text) || jsonb_build_object(%s::text, metadata -> %s::text)"
            added.filter(metadata__has_key=key).exclude(metadata__has_key=name).update(
                metadata=RawSQL(renamed, (key, name, key))
            )


@transaction.atomic
def delete(*, actor: Actor, link: AgentDataset) -> None:
    """For good, unless an evaluation uses it: then it is archived, for the runs' sake."""
    dataset = link.dataset
    datasets.lock(dataset)
    link.delete()
    if (
        Run.objects.filter(versions__dataset=dataset).exists()
        or Benchmark.objects.filter(links__dataset=dataset).exists()
    ):
        datasets.archive_dataset(actor=actor, dataset=dataset)
    else:
        datasets.delete_dataset(actor=actor, dataset=dataset)


@transaction.atomic
def delete_agent(*, actor: Actor, agent: Agent) -> None:
    lock_agent(agent)
    for run in Run.objects.filter(agent_job__agent=agent, finished_at=None):
        stop_run(run=run)
    for link in agent.dataset_links.select_related("dataset"):
        delete(actor=actor, link=link)
    catalogue.archive_agent(actor=actor, agent=agent)
