"""What a run would take, before it starts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db.models import Avg, TextField
from django.db.models.functions import Cast, Length
from django.http import Http404

from apps.accounts.models import Workspace
from apps.agents.prices import PriceBook, Usage
from apps.agents.providers import find_model, providers_of
from apps.agents.specs import AgentSpec
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design
from apps.core.templatetags.formats import money
from apps.core.text import counted
from apps.datasets import selectors
from apps.datasets.models import Version
from apps.engine.spending.worst_case import rates_of
from apps.grading.definitions import parse_definitions
from apps.grading.llm_judge import PROMPT
from apps.grading.statistics.intervals import detectable_difference
from apps.runs.criteria import judge_sets
from apps.traces.spans import sum_known

CHARACTERS_A_TOKEN = 4
ANSWER_TOKENS = 300
VERDICT_TOKENS = 80
DISAGREEMENT = 0.2
SAMPLED_TASKS = 2000


@dataclass(frozen=True)
class Estimate:
    tasks: int
    agent_calls: int
    judge_calls: int
    cost: Decimal | None
    unpriced: list[str]
    detectable: float | None
    with_unsaved_changes: Sequence[str]
    values: int
    is_least: bool  # Tools and endpoints make calls that cannot be foreseen.

    def __str__(self) -> str:
        judges = f" and {self.judge_calls:,} to judges" if self.judge_calls else ""
        calls = f"{counted(self.agent_calls, 'model call')}{judges}"
        if self.cost is not None:
            calls += f", {'at least' if self.is_least else 'about'} {money(self.cost)}"
        unpriced = f" No price is known for {', '.join(self.unpriced)}." if self.unpriced else ""
        return f"Estimate: {calls}.{unpriced}"


def estimate_of(benchmark: Benchmark, *, repeats: int) -> Estimate:
    design = Design(
        name=benchmark.name,
        dataset_ids=[link.dataset_id for link in benchmark.links.all()],
        choices=Choices.model_validate(benchmark.choices),
        judge_model=benchmark.judge_model,
        criteria=parse_definitions(benchmark.criteria),
    )
    return estimate(workspace=benchmark.workspace, design=design, repeats=repeats)


def estimate(*, workspace: Workspace, design: Design, repeats: int) -> Estimate:
    datasets = list(selectors.datasets(workspace).filter(id__in=design.dataset_ids))
    versions = list(filter(None, map(selectors.latest_version, datasets)))
    calls: Counter[tuple[str, Usage]] = Counter()
    judge_calls, specs = 0, _specs(workspace, design)
    added = [each.as_json() for each in design.criteria or ()]
    is_least = any(spec.tools or spec.addresses for spec in specs)
    for version in versions:
        prompt = _mean_prompt_tokens(version)
        for spec in (each for each in specs if each.kind == "built_in"):
            asked = Usage(prompt + len(spec.instructions) // CHARACTERS_A_TOKEN, ANSWER_TOKENS)
            calls[spec.model, asked] += version.task_count * repeats
        for sharing, judges in judge_sets(version, design.judge_model, added):
            for judge in judges:
                is_least |= judge.kind == "agent_judge"
                framing = len(PROMPT + judge.instructions) // CHARACTERS_A_TOKEN
                usage = Usage(framing + prompt + ANSWER_TOKENS, VERDICT_TOKENS)
                count = sharing * len(specs) * repeats
                calls[judge.model or design.judge_model, usage] += count
                judge_calls += count

    providers, costs, unpriced = providers_of(workspace.organization), [], set()
    prices = PriceBook.of(workspace.organization_id)
    for (name, usage), count in calls.items():
        try:
            rates = rates_of(find_model(providers, name), prices)
        except ValidationError:
            rates = None
        if rates:
            costs.append((rates.cost(usage) or 0) * count)
        else:
            unpriced.add(name or "the judge")

    tasks, comparisons = sum(version.task_count for version in versions), len(specs) - 1
    return Estimate(
        tasks=tasks,
        agent_calls=calls.total() - judge_calls,
        judge_calls=judge_calls,
        cost=sum_known(costs),
        unpriced=sorted(unpriced),
        values=len(specs),
        is_least=is_least,
        detectable=detectable_difference(
            tasks, comparisons=max(comparisons, 1), disagreement=DISAGREEMENT
        ),
        with_unsaved_changes=[each.name for each in datasets if selectors.unsaved_changes(each)],
    )


def _specs(workspace: Workspace, design: Design) -> list[AgentSpec]:
    try:
        return design.choices.specs(workspace)
    except (ValidationError, Http404):  # The form is half filled, or an agent is archived.
        return []


def _mean_prompt_tokens(version: Version) -> int:
    earlier, context = (Length(Cast(name, TextField())) for name in ("earlier_messages", "context"))
    sample = version.tasks().annotate(size=Length("prompt") + earlier + context)[:SAMPLED_TASKS]
    return int(sample.aggregate(mean=Avg("size"))["mean"] / CHARACTERS_A_TOKEN) + 1
