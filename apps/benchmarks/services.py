from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.agents.providers import find_model, providers_of
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.datasets.selectors import datasets
from apps.grading.definitions import Definition, as_stored

MOST_DATASETS = 50


@dataclass(frozen=True)
class Design:
    """What an evaluation compares, and on what. With no `criteria`, its own stay as they are."""

    name: str
    dataset_ids: Sequence[UUID]
    choices: Choices
    judge_model: str = ""
    threshold: float | None = None
    criteria: Sequence[Definition] | None = None


@transaction.atomic
def save_benchmark(*, benchmark: Benchmark, design: Design) -> Benchmark:
    """Creates or changes an evaluation. Its past runs keep what they started with."""
    workspace, choices = benchmark.workspace, design.choices
    specs = choices.specs(workspace)
    if not 1 <= len(design.dataset_ids) <= MOST_DATASETS:
        raise ValidationError({"datasets": f"Choose 1 to {MOST_DATASETS} datasets."})
    linked = [datasets(workspace).find(each) for each in dict.fromkeys(design.dataset_ids)]
    _check_models(workspace, design)

    benchmark.name, benchmark.axis = design.name, choices.axis
    benchmark.choices = choices.model_dump(mode="json")
    benchmark.axis_values = [spec.model_dump(mode="json") for spec in specs]
    benchmark.judge_model, benchmark.threshold = design.judge_model, design.threshold
    if design.criteria is not None:
        benchmark.criteria = as_stored(design.criteria)
    changed = ["name", "axis", "choices", "axis_values", "judge_model", "threshold", "criteria"]
    benchmark.save(update_fields=None if benchmark._state.adding else changed)
    benchmark.links.exclude(dataset__in=linked).delete()
    for order, dataset in enumerate(linked):
        benchmark.links.update_or_create(dataset=dataset, defaults={"order": order})
    return benchmark


def _check_models(workspace: Workspace, design: Design) -> None:
    providers = providers_of(workspace.organization)
    named = [("models", name) for name in design.choices.models]
    if design.judge_model:
        named.append(("judge_model", design.judge_model))
    for field, name in named:
        try:
            find_model(providers, name)
        except ValidationError as error:
            raise ValidationError({field: error}) from None


@transaction.atomic
def archive_benchmark(*, actor: Actor, benchmark: Benchmark) -> None:
    audit.record(actor, "evaluation.archived", benchmark.name, before={"id": benchmark.id})
    benchmark.archived_at = timezone.now()
    benchmark.save(update_fields=["archived_at"])
