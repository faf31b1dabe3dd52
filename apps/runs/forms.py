from decimal import Decimal
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import F, Q
from django.http import QueryDict

from apps.accounts.models import Workspace
from apps.agents import catalogue
from apps.agents.models import SkillVersion
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Axis, Benchmark
from apps.benchmarks.services import Design
from apps.core.forms import TextAsTyped
from apps.core.text import counted
from apps.datasets import selectors
from apps.engine.calls import DEFAULT_TIMEOUT
from apps.engine.spending.budgets import MOST_OUTPUT_TOKENS
from apps.runs.models import Status, StopReason
from apps.runs.selectors import runs
from apps.runs.services import (
    DEFAULT_CONCURRENCY,
    MOST_CONCURRENCY,
    MOST_COST,
    MOST_REPEATS,
    RunOptions,
)
from apps.workflows.selectors import workflows

RECORDED = "recorded"
AXES = {
    Axis.MODEL: "Models",
    Axis.AGENT: "Agents",
    Axis.SKILL_VERSION: "Skill versions",
    RECORDED: "Nothing: grade answers that the dataset holds",
}
SHOWN_WHEN = {
    "models": "axis=model",
    "instructions": "axis=model base_agent=",
    "agents": "axis=agent",
    "recorded_column": f"axis={RECORDED}",
    "skill_versions": "axis=skill_version",
    "baseline": "axis=agent,skill_version",
    "base_agent": "axis=model,skill_version",
}
WITHOUT_SKILL = "none"
RECENT_VERSIONS = 10
RECENT_RUNS = 100


class CapField(forms.DecimalField):
    def __init__(self, label: str = "Spend cap ($)", **options: Any) -> None:
        limits: dict[str, Any] = {"min_value": Decimal("0.000001"), "max_value": MOST_COST}
        super().__init__(label=label, required=False, **limits, **options)


class MonthlyCapForm(forms.Form):
    monthly_cap = CapField("Cap for each month ($)", help_text="Blank for none.")


class ReopeningForm(forms.Form):
    max_cost = CapField()


class EvaluationForm(forms.Form):
    name = forms.CharField(max_length=200)
    datasets = forms.TypedMultipleChoiceField(coerce=UUID, widget=forms.CheckboxSelectMultiple)
    axis = forms.ChoiceField(label="Compare", choices=AXES, initial=Axis.MODEL, required=False)
    agents = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    skill_versions = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    recorded_column = forms.CharField(
        label="Column of answers", required=False, max_length=200, initial="response"
    )
    baseline = forms.ChoiceField(required=False)
    base_agent = forms.ChoiceField(
        required=False, help_text="Its instructions, tools and other skills are held fixed."
    )
    models = TextAsTyped(
        rows=3,
        required=False,
        max_length=6000,
        help_text="One on each line, as provider:model. The first is the baseline.",
    )
    instructions = TextAsTyped(
        rows=3, required=False, max_length=200_000, help_text="A system prompt for every model."
    )
    judge_model = forms.CharField(
        required=False,
        max_length=300,
        help_text="For LLM judges, and for tasks that have only an expected answer.",
    )
    runs_per_task = forms.IntegerField(
        label="Repeats", min_value=1, max_value=MOST_REPEATS, initial=1
    )
    threshold = forms.FloatField(label="Threshold (%)", min_value=0, max_value=100, required=False)
    concurrency = forms.IntegerField(
        label="Calls at once", min_value=1, max_value=MOST_CONCURRENCY, initial=DEFAULT_CONCURRENCY
    )
    timeout = forms.IntegerField(
        label="Timeout (s)", min_value=1, max_value=3600, initial=DEFAULT_TIMEOUT
    )
    max_cost = CapField(help_text="Judges count too. Blank for none.")
    max_output_tokens = forms.IntegerField(
        label="Most output tokens",
        min_value=1,
        max_value=1_000_000,
        initial=MOST_OUTPUT_TOKENS,
        required=False,
        help_text="For each call, under a cap.",
    )
    stop_when_decided = forms.BooleanField(
        label="Stop when decided",
        required=False,
        help_text="Ends the run once the comparison is settled. The intervals are wider.",
    )
    baseline_run_id = forms.TypedChoiceField(
        label="Compare with a run", coerce=UUID, empty_value=None, required=False
    )
    fail_on_regression = forms.BooleanField(
        label="Fail on regression",
        required=False,
        help_text="Misses the gate if worse than that run, else the pinned run, else the baseline.",
    )

    def __init__(self, data: Any, *, workspace: Workspace, initial: Any = None) -> None:
        super().__init__(data, initial=initial)
        saved = selectors.datasets(workspace).filter(latest_version__gt=0).order_by("name", "id")
        rows = selectors.with_saved_size(saved).values_list("id", "name", "saved_tasks")  # type: ignore[misc]
        self.fields["datasets"].choices = [  # type: ignore[attr-defined]
            (str(id), f"{name} ({counted(tasks, 'task')})") for id, name, tasks in rows
        ]
        self.fields["models"].widget.attrs |= {"spellcheck": "false", "class": "mono"}
        for name, choices in _catalogue(workspace, self.initial.get("skill_versions", [])).items():
            self.fields[name].choices = choices  # type: ignore[attr-defined]
        self.fields["baseline_run_id"].choices = _baselines(  # type: ignore[attr-defined]
            workspace, self.initial.get("baseline_run_id")
        )
        for name, condition in SHOWN_WHEN.items():
            self.fields[name].widget.attrs["data-when"] = condition

    def design(self) -> Design:
        """From whichever fields are valid, so that a half-filled form can be estimated."""
        values = self.cleaned_data
        return Design(
            name=values.get("name", ""),
            dataset_ids=values.get("datasets", []),
            choices=self._choices(),
            judge_model=values.get("judge_model", ""),
            threshold=values.get("threshold"),
        )

    def _choices(self) -> Choices:
        values = self.cleaned_data
        axis, base = values.get("axis") or Axis.MODEL, values.get("base_agent") or None
        if axis == RECORDED:
            return Choices(recorded_column=values.get("recorded_column", ""))
        if axis == Axis.MODEL:
            return Choices(
                models=values.get("models", "").replace(",", " ").split(),
                base_agent_id=base,
                instructions="" if base else values.get("instructions", ""),
            )
        ticked = values.get("agents" if axis == Axis.AGENT else "skill_versions", [])
        ids = sorted(ticked, key=lambda each: each != values.get("baseline"))
        if axis == Axis.AGENT:
            return Choices(agent_ids=tuple(ids))
        versions = tuple(None if each == WITHOUT_SKILL else each for each in ids)
        return Choices(skill_version_ids=versions, base_agent_id=base)

    def options(self) -> RunOptions:
        given = self.cleaned_data | {"max_cost_usd": self.cleaned_data["max_cost"]}
        names = (name for name in RunOptions.model_fields if given.get(name) is not None)
        return RunOptions(**{name: given[name] for name in names})


def _baselines(workspace: Workspace, chosen: UUID | None) -> list[tuple[str, str]]:
    whole = runs(workspace).filter(Q(status=Status.COMPLETED) | Q(stop_reason=StopReason.DECIDED))
    recent = whole.order_by("-created_at").values("id")[:RECENT_RUNS]
    offered = whole.filter(Q(id__in=recent) | Q(id=chosen)).order_by("-created_at")
    rows = offered.values_list("id", "benchmark__name", "number")
    return [("", "None"), *((str(id), f"{name}, run {number}") for id, name, number in rows)]


def _catalogue(workspace: Workspace, chosen: list[str]) -> dict[str, list[tuple[str, Any]]]:
    agents = list(catalogue.agents(workspace).order_by("name", "id").only("name", "setup"))
    recent = Q(number__gt=F("skill__latest_version") - RECENT_VERSIONS)
    versions = SkillVersion.objects.filter(
        recent | Q(id__in=[each for each in chosen if each != WITHOUT_SKILL]),
        skill__in=catalogue.skills(workspace),
    ).order_by("skill__name", "number")
    named = [(str(agent.id), agent.name) for agent in agents]
    skills = [(WITHOUT_SKILL, "No skill")] + [
        (str(id), f"{name} v{number}")
        for id, name, number in versions.values_list("id", "skill__name", "number")
    ]
    built_in = [each for each in agents if each.setup.get("kind", "built_in") == "built_in"]
    return {
        "agents": named,
        "skill_versions": skills,
        "baseline": [("", "The first that is ticked"), ("Agents", named), ("Skills", skills)],
        "base_agent": [("", "None"), *((str(agent.id), agent.name) for agent in built_in)],
    }


def prefilled(workspace: Workspace, query: QueryDict) -> dict[str, Any]:
    """For the Evaluate button of a dataset, a workflow, an agent or a skill."""
    initial: dict[str, Any] = {"datasets": query.getlist("dataset")}
    if column := query.get("column"):
        initial |= {"axis": RECORDED, "recorded_column": column}
    for workflow in workflows(workspace).filter(id__in=_ids(query, "workflow")):
        tagged = workflow.datasets.values_list("id", flat=True)
        initial |= {"name": workflow.name, "datasets": list(map(str, tagged))}
    for agent in catalogue.agents(workspace).filter(id__in=_ids(query, "agent")):
        initial |= {"name": agent.name, "axis": Axis.AGENT, "agents": [str(agent.id)]}
    for skill in catalogue.skills(workspace).filter(id__in=_ids(query, "skill")):
        latest = skill.versions.order_by("-number").values_list("id", flat=True)[:2]
        user = skill.agents.filter(archived_at=None).order_by("name").first()
        initial |= {
            "name": skill.name,
            "axis": Axis.SKILL_VERSION,
            "skill_versions": [*map(str, latest), WITHOUT_SKILL][:2],
            "base_agent": user and str(user.id),
        }
    return initial


def _ids(query: QueryDict, name: str) -> list[UUID]:
    try:
        return [UUID(str(query.get(name)))]
    except ValueError:
        return []


def options_of_last_run(benchmark: Benchmark) -> RunOptions:
    last = benchmark.runs.order_by("number").last()
    if last is None:
        return RunOptions()
    follows_pin = last.fail_on_regression and benchmark.pinned_run_id
    return RunOptions(
        runs_per_task=last.repeats,
        concurrency=last.concurrency,
        timeout=last.timeout,
        max_cost_usd=last.max_cost,
        max_output_tokens=last.max_output_tokens,
        stop_when_decided=last.is_sequential,  # A resume turns the other flag off.
        baseline_run_id=None if follows_pin else last.baseline_run_id,
        fail_on_regression=last.fail_on_regression,
    )


def initial_values(benchmark: Benchmark) -> dict[str, Any]:
    options, choices = options_of_last_run(benchmark), Choices.model_validate(benchmark.choices)
    agents = [str(each) for each in choices.agent_ids]
    versions = [str(each or WITHOUT_SKILL) for each in choices.skill_version_ids]
    return dict(options) | {
        "name": benchmark.name,
        "datasets": [str(link.dataset_id) for link in benchmark.links.all()],
        "axis": RECORDED if choices.recorded_column else benchmark.axis,
        "recorded_column": choices.recorded_column,
        "models": "\n".join(choices.models),
        "agents": agents,
        "skill_versions": versions,
        "baseline": next(iter(agents + versions), ""),
        "base_agent": str(choices.base_agent_id or ""),
        "instructions": choices.instructions,
        "judge_model": benchmark.judge_model,
        "threshold": benchmark.threshold,
        "max_cost": options.max_cost_usd,
        "timeout": max(1, round(options.timeout)),
    }


class OverruleForm(forms.Form):
    grade = forms.IntegerField()
    verdict = forms.ChoiceField(choices=[(each, each) for each in ("pass", "fail", "undo")])
