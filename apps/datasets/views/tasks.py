from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to, query_number, render_page
from apps.core.paging import keyset_page
from apps.datasets import selectors, services
from apps.datasets.forms import TaskForm
from apps.datasets.models import Dataset, Revision
from apps.datasets.views.datasets import frame, get_dataset
from apps.grading.definitions import parse_definitions


@workspace_access(Capability.READ)
@require_GET
def task_list(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset, version = get_dataset(request, dataset_id), None
    if number := query_number(request, "version"):
        version = get_object_or_404(dataset.versions, number=number)
    tasks = version.tasks() if version else selectors.draft_tasks(dataset)
    tasks = tasks.filter(selectors.mentioning(request.GET.get("q", "")))
    page = keyset_page(tasks, order=selectors.TASK_ORDER, cursor=request.GET.get("cursor"))
    context = frame(dataset) | {"page": page, "version": version}
    return render_page(request, "datasets/tasks.html", context, "results")


@workspace_access(Capability.READ)
@require_GET
def task_detail(request: WorkspaceRequest, task_id: UUID) -> HttpResponse:
    task = selectors.get_task(request.workspace, task_id)
    if request.htmx:
        return _row(request, task.dataset, task)
    context = {"task": task, "criteria": parse_definitions(task.criteria)}
    return render(request, "datasets/task.html", frame(task.dataset) | context)


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def add_task(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset, form = get_dataset(request, dataset_id), TaskForm(posted(request), None)
    if form.is_valid():
        with errors_on(form):
            return _row(
                request, dataset, services.add_task(dataset=dataset, content=form.content())
            )
    return _editor(request, dataset, None, form)


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def edit_task(request: WorkspaceRequest, task_id: UUID) -> HttpResponse:
    task = selectors.get_task(request.workspace, task_id)
    form = TaskForm(posted(request), task)
    if form.is_valid():
        with errors_on(form):
            seen = form.cleaned_data["revision"] or 0
            saved = services.edit_task(task=task, content=form.content(), seen_revision=seen)
            return _row(request, task.dataset, saved)
    return _editor(request, task.dataset, task, form)


@workspace_access(Capability.WRITE)
@require_POST
def remove_task(request: WorkspaceRequest, task_id: UUID) -> HttpResponse:
    task = selectors.get_task(request.workspace, task_id)
    services.remove_task(task=task)
    return _row(request, task.dataset, None)


def _row(request: WorkspaceRequest, dataset: Dataset, task: Revision | None) -> HttpResponse:
    if not request.htmx:
        return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)
    return render(request, "datasets/tasks.html#changed_row", frame(dataset) | {"task": task})


def _editor(
    request: WorkspaceRequest, dataset: Dataset, task: Revision | None, form: TaskForm
) -> HttpResponse:
    context = frame(dataset) | {"task": task, "form": form}
    if task and form.is_bound and form.data.get("revision") != str(task.id):
        # Having been shown the other person's text, a second save is a choice to replace it.
        form.data = {**request.POST.dict(), "revision": task.id}
        context["theirs"] = task
    template = "datasets/task_form.html"
    return render(request, f"{template}#editor" if request.htmx else template, context)
