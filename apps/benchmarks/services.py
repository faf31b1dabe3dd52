from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.agents.providers import find_model, providers_of
from apps.agents.specs import AgentSpec
from apps.benchmarks.models import Benchmark
from apps.datasets.selectors import datasets

MOST_VALUES = 20
MOST_DATASETS = 50


@dataclass(frozen=True)
class Design:
    """What an evaluation compares, and on what."""

    name: str
    dataset_ids: Sequence[UUID]
    models: Sequence[str]
    instructions: str = ""
    judge_model: str = ""
    threshold: float | None = None

    def specs(self) -> list[AgentSpec]:
        """The same model may come twice, to see how much it differs from itself."""
        seen: Counter[str] = Counter()
        specs = []
        for model in self.models:
            seen[model] += 1
            label = model if seen[model] == 1 else f"{model} ({seen[model]})"
            specs.append(AgentSpec(label=label, model=model, instructions=self.instructions))
        return specs


@transaction.atomic
def save_benchmark(*, benchmark: Benchmark, design: Design) -> Benchmark:
    """Creates or changes an evaluation. Its past runs keep what they started with."""
    workspace = benchmark.workspace
    if not 1 <= len(design.models) <= MOST_VALUES:
        raise ValidationError({"models": f"Name 1 to {MOST_VALUES} models."})
    if not 1 <= len(design.dataset_ids) <= MOST_DATASETS:
        raise ValidationError({"datasets": f"Choose 1 to {MOST_DATASETS} datasets."})
    linked = [datasets(workspace).find(each) for each in dict.fromkeys(design.dataset_ids)]
    providers = providers_of(workspace.organization)
    for field, names in (("models", design.models), ("judge_model", [design.judge_model])):
        for name in names if field == "models" else filter(None, names):
            try:
                find_model(providers, name)
            except ValidationError as error:
                raise ValidationError({field: error}) from None

    benchmark.name = design.name
    benchmark.axis_values = [spec.model_dump() for spec in design.specs()]
    benchmark.judge_model, benchmark.threshold = design.judge_model, design.threshold
    changed = ["name", "axis_values", "judge_model", "threshold"]
    benchmark.save(update_fields=None if benchmark._state.adding else changed)
    benchmark.links.exclude(dataset__in=linked).delete()
    for order, dataset in enumerate(linked):
        benchmark.links.update_or_create(dataset=dataset, defaults={"order": order})
    return benchmark


@transaction.atomic
def archive_benchmark(*, actor: Actor, benchmark: Benchmark) -> None:
    audit.record(actor, "evaluation.archived", benchmark.name, before={"id": benchmark.id})
    benchmark.archived_at = timezone.now()
    benchmark.save(update_fields=["archived_at"])
