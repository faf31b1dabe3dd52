from typing import Any
from uuid import UUID

from django import forms

from apps.accounts.models import Workspace
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design
from apps.core.forms import TextAsTyped
from apps.core.text import counted
from apps.datasets import selectors
from apps.engine.calls import DEFAULT_TIMEOUT
from apps.runs.services import DEFAULT_CONCURRENCY, MOST_CONCURRENCY, MOST_REPEATS, RunOptions


class EvaluationForm(forms.Form):
    name = forms.CharField(max_length=200)
    datasets = forms.TypedMultipleChoiceField(coerce=UUID, widget=forms.CheckboxSelectMultiple)
    models = TextAsTyped(
        rows=3,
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

    def design(self) -> Design:
        """From whichever fields are valid, so that a half-filled form can be estimated."""
        values = self.cleaned_data
        return Design(
            name=values.get("name", ""),
            dataset_ids=values.get("datasets", []),
            models=values.get("models", "").replace(",", " ").split(),
            instructions=values.get("instructions", ""),
            judge_model=values.get("judge_model", ""),
            threshold=values.get("threshold"),
        )

    def options(self) -> RunOptions:
        names = ("runs_per_task", "concurrency", "timeout")
        return RunOptions(**{name: self.cleaned_data[name] for name in names})


def options_of_last_run(benchmark: Benchmark) -> RunOptions:
    last = benchmark.runs.order_by("number").last()
    if last is None:
        return RunOptions()
    return RunOptions(
        runs_per_task=last.repeats, concurrency=last.concurrency, timeout=last.timeout
    )


def initial_values(benchmark: Benchmark) -> dict[str, Any]:
    options = options_of_last_run(benchmark)
    return dict(options) | {
        "name": benchmark.name,
        "datasets": [str(link.dataset_id) for link in benchmark.links.all()],
        "models": "\n".join(spec.model for spec in benchmark.specs),
        "instructions": benchmark.specs[0].instructions,
        "judge_model": benchmark.judge_model,
        "threshold": benchmark.threshold,
        "timeout": max(1, round(options.timeout)),
    }
