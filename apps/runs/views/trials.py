"""The panel beside the criterion editor. It is here because it reads runs' answers."""

from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_http_methods

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.benchmarks.selectors import usual_judge_model
from apps.core.forms import TextAsTyped, errors_on
from apps.datasets import selectors
from apps.datasets.models import RevisionQuerySet
from apps.engine.failures import CallError
from apps.grading.definitions import Definition
from apps.grading.forms import CriterionForm
from apps.runs import trials


class TrialForm(forms.Form):
    judge_model = forms.CharField(
        required=False, max_length=300, help_text="For a judge that names no model of its own."
    )
    sample_answer = TextAsTyped(
        rows=2,
        required=False,
        help_text="Blank to grade a task's latest answer in a run, or else its expected answer.",
    )


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def trial_panel(request: WorkspaceRequest, **owner: UUID) -> HttpResponse:
    tasks = _tasks(request, **owner)
    if request.method == "GET":
        form = TrialForm(initial={"judge_model": usual_judge_model(request.workspace)})
        context = {"form": form, "is_one_task": "task_id" in owner, "most": trials.TASKS_TRIED}
        return render(request, "runs/trial.html", context)
    try:
        options = TrialForm(request.POST)
        if not options.is_valid():
            raise _refusal(options)
        trial = trials.try_criterion(
            workspace=request.workspace,
            tasks=tasks,
            criterion=_unsaved_criterion(request),
            **options.cleaned_data,
        )
    except CallError as error:
        return render(request, "runs/trial.html#result", {"problems": [error.message]})
    except ValidationError as error:
        return render(request, "runs/trial.html#result", {"problems": error.messages})
    return render(request, "runs/trial.html#result", {"trial": trial})


def _tasks(
    request: WorkspaceRequest, dataset_id: UUID | None = None, task_id: UUID | None = None
) -> RevisionQuerySet:
    if task_id:
        task = selectors.get_task(request.workspace, task_id)
        return selectors.draft_tasks(task.dataset).filter(task_id=task_id)
    dataset = get_object_or_404(selectors.datasets(request.workspace), id=dataset_id)
    return selectors.draft_tasks(dataset)


def _unsaved_criterion(request: WorkspaceRequest) -> Definition:
    values = request.POST.dict()
    form = CriterionForm(values | {"name": request.POST.get("name", "").strip() or "Unnamed"})
    if form.is_valid():
        with errors_on(form):
            return form.definition()
    raise _refusal(form)


def _refusal(form: forms.Form) -> ValidationError:
    """The form is not drawn again, so each message names its field."""
    named = [f"{field.label}: {message}" for field in form for message in field.errors]
    return ValidationError([*map(str, form.non_field_errors()), *named])
