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
from apps.runs.services import DEFAULT_CONCURRENCY, MOST_CONCURRENCY, MOST_REPEATS, RunOptions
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
        names = ("runs_per_task", "concurrency", "timeout")
        return RunOptions(**{name: self.cleaned_data[name] for name in names})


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
    return RunOptions(
        runs_per_task=last.repeats, concurrency=last.concurrency, timeout=last.timeout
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
        "timeout": max(1, round(options.timeout)),
    }


class OverruleForm(forms.Form):
    grade = forms.IntegerField()
    verdict = forms.ChoiceField(choices=[(each, each) for each in ("pass", "fail", "undo")])
