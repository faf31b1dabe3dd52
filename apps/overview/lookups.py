"""What the client needs to let people say a name, or pick a model."""

from collections.abc import Iterator
from typing import Any, Literal
from uuid import UUID

from django.db.models import F, QuerySet, TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Concat
from ninja import Query
from pydantic import Field

from apps.accounts.actors import Actor
from apps.accounts.api_access import ApiRequest, WorkspaceScope
from apps.accounts.models import Deployment, Feature, Workspace
from apps.accounts.services import switches
from apps.agents import catalogue
from apps.agents.models import SkillVersion
from apps.agents.price_list import listed_models, vendor_of
from apps.agents.prices import PriceBook
from apps.agents.providers import Model, providers_of
from apps.benchmarks.selectors import benchmarks
from apps.core.api import Schema, router
from apps.datasets.selectors import datasets
from apps.engine.spending.worst_case import rates_of
from apps.feedback.calibration import calibrations
from apps.feedback.selectors import queues, scorecards
from apps.monitors.selectors import monitors
from apps.runs.selectors import runs
from apps.workflows.models import Workflow
from apps.workflows.selectors import workflows

reads = router("Lookups")
MOST_MATCHES = 20
Kind = Literal[
    "workspace", "dataset", "evaluation", "run", "agent", "skill", "skill-version", "criterion",
    "scorecard", "queue", "judge", "workflow", "archived-workflow", "monitor",
]  # fmt: skip


class LookupQuery(WorkspaceScope):
    kind: Kind = "dataset"
    name: str = Field(
        default="", max_length=300, description="A run is EVALUATION#3, a skill version SKILL@2"
    )


class MatchOut(Schema):
    id: UUID
    name: str = Field(validation_alias="called")


def _joined(name: str, mark: str, number: Any) -> Concat:
    return Concat(name, Value(mark), number, output_field=TextField())


def _named(actor: Actor, spaces: list[Workspace], query: LookupQuery) -> QuerySet[Any]:
    """Each row has `called`. `latest` stands for the highest number."""
    is_latest = query.name.lower().endswith("latest")
    number = Value("latest") if is_latest else F("number")
    if query.kind == "run":
        found = runs(spaces).filter(number=F("benchmark__run_count") if is_latest else number)
        return found.annotate(called=_joined("benchmark__name", "#", number))
    if query.kind == "skill-version":
        wanted = F("skill__latest_version") if is_latest else number
        versions = SkillVersion.objects.filter(skill__in=catalogue.skills(spaces), number=wanted)
        return versions.annotate(called=_joined("skill__name", "@", number))
    if query.kind == "judge":
        return calibrations(spaces).annotate(called=KT("definition__name"))
    filed = spaces if actor.sees_workflows else []
    monitored = spaces if actor.has(Feature.MONITORING) else []
    rows: dict[str, QuerySet[Any]] = {
        "workspace": Workspace.objects.filter(id__in=[each.id for each in actor.workspaces]),
        "dataset": datasets(spaces),
        "evaluation": benchmarks(spaces),
        "agent": catalogue.agents(spaces),
        "skill": catalogue.skills(spaces),
        "criterion": actor.organization.library_criteria.all(),
        "scorecard": scorecards(actor, spaces),
        "queue": queues(spaces),
        "workflow": workflows(filed),
        "archived-workflow": Workflow.objects.within(filed).exclude(archived_at=None),
        "monitor": monitors(monitored),
    }
    named: QuerySet[Any] = rows[query.kind].annotate(called=F("name"))
    return named


@reads.get("/lookup", response=list[MatchOut])
def look_up(request: ApiRequest, query: Query[LookupQuery]) -> list[Any]:
    """What has this name, in any letter case unless some have it exactly."""
    actor = request.auth
    # Not all that the key reaches, or a delete by name could hit another workspace's.
    spaces = query.workspaces_or_own(actor)
    named = _named(actor, spaces, query).order_by("id")
    exact = list(named.filter(called=query.name)[:MOST_MATCHES])
    return exact or list(named.filter(called__iexact=query.name)[:MOST_MATCHES])


class ModelOut(Schema):
    id: str
    input_usd_per_million: float | None
    output_usd_per_million: float | None


class JudgeModelsOut(Schema):
    models: list[ModelOut]
    agent_models: list[ModelOut] = Field(description="Those that an agent judge can use")


class ModelsOut(Schema):
    providers: list[str] = Field(description="Any model that one serves works, listed or not")
    models: list[ModelOut]
    judges: JudgeModelsOut


class ModelsQuery(WorkspaceScope):
    agent_id: UUID | None = Field(default=None, description="Its own model comes first")


def _in_use(spaces: list[Workspace]) -> Iterator[str]:
    yield from catalogue.agents(spaces).values_list("model", flat=True)
    for choices, judge_model in benchmarks(spaces).values_list("choices", "judge_model"):
        yield from (*choices["models"], judge_model)


@reads.get("/models", response=ModelsOut)
def list_models(request: ApiRequest, query: Query[ModelsQuery]) -> ModelsOut:
    """The models in use, then those on the price lists of the providers that are set up."""
    organization, spaces = request.auth.organization, query.workspaces(request.auth)
    providers, prices = providers_of(organization), PriceBook.of(organization.id)
    own = [catalogue.agents(spaces).find(query.agent_id).model] if query.agent_id else []
    listed = (
        f"{p.name}:{name}" for p in providers.values() for name in listed_models(vendor_of(p))
    )
    models = []
    for full_name in dict.fromkeys((*own, *sorted(_in_use(spaces)), *listed)):
        prefix, _, name = full_name.partition(":")
        if name and prefix in providers:
            rates = rates_of(Model(providers[prefix], name), prices)
            models.append(
                ModelOut(
                    id=full_name,
                    input_usd_per_million=float(rates.input) if rates else None,
                    output_usd_per_million=float(rates.output) if rates else None,
                )
            )
    has_tools = switches().task_engine == Deployment.TaskEngine.TOOLS
    judges = JudgeModelsOut(models=models, agent_models=models if has_tools else [])
    return ModelsOut(providers=list(providers), models=models, judges=judges)
