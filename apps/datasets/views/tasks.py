from functools import cache
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core import stored_files
from apps.core.forms import errors_as_messages, errors_on, posted
from apps.core.pages import go_to, query_number, render_page
from apps.core.paging import PAGE_SIZE
from apps.core.text import counted
from apps.datasets import bulk_edits, selectors, services
from apps.datasets.forms import BulkEditForm, TaskForm
from apps.datasets.metadata import metadata_values, sample_of, sampled_keys, with_metadata
from apps.datasets.models import Dataset, Revision
from apps.datasets.views.datasets import frame, get_dataset
from apps.grading.definitions import parse_definitions


@workspace_access(Capability.READ)
@require_GET
def task_list(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    dataset, version = get_dataset(request, dataset_id), query_number(request, "version")
    tasks = selectors.tasks_at(dataset, version)
    is_large = selectors.size_at(dataset, version) > selectors.READ_AT_ONCE
    if "values_of" in request.GET:
        key, among = request.GET["values_of"], sample_of(tasks) if is_large else tasks
        values = [
            (value, count, _link(request, [*request.GET.getlist("m"), f"{key}={value}"]))
            for value, count in metadata_values(among, key)
        ]
        sampled = is_large and among.count()
        return render(request, "datasets/tasks.html#values", {"values": values, "sampled": sampled})
    conditions, wanted = request.GET.getlist("m"), _wanted(request)
    # A search of a large dataset fills its page over several requests.
    shown = min(query_number(request, "shown"), PAGE_SIZE - 1)
    page = selectors.page_of(
        tasks, wanted, cursor=request.GET.get("cursor"), limit=PAGE_SIZE - shown, scope=dataset.id
    )
    shown += len(page)
    context = frame(dataset) | {
        "page": page,
        "shown": shown,
        "is_searching": page.next_cursor and shown < PAGE_SIZE,
        "version": version,
        "keys": cache(lambda: sampled_keys(tasks)),
        "conditions": [
            (each, _link(request, [other for other in conditions if other != each]))
            for each in conditions
        ],
        "is_filtered": bool(wanted),
        "is_large": is_large,
        "matching": tasks.filter(wanted).count,
    }
    return render_page(request, "datasets/tasks.html", context, "results", "rest")


def _wanted(request: WorkspaceRequest) -> Q:
    words, conditions = request.GET.get("q", ""), request.GET.getlist("m")
    return selectors.mentioning(words) & with_metadata(conditions)


def _link(request: WorkspaceRequest, conditions: list[str]) -> str:
    kept = [(name, request.GET[name]) for name in ("q", "version") if request.GET.get(name)]
    return f"{request.path}?{urlencode([*kept, *(('m', each) for each in conditions)])}"


@workspace_access(Capability.WRITE)
@require_POST
def bulk_edit(request: WorkspaceRequest, dataset_id: UUID) -> HttpResponse:
    """Changes the ticked tasks, or with none ticked, all that the address's filters find."""
    dataset, form = get_dataset(request, dataset_id), BulkEditForm(request.POST)
    tasks = selectors.draft_tasks(dataset).filter(_wanted(request))
    with errors_as_messages(request):
        if not form.is_valid():
            raise ValidationError(
                [each for errors in form.errors.values() for each in errors.as_data()]
            )
        if ticked := request.POST.getlist("task"):
            tasks = selectors.draft_tasks(dataset).filter(task_id__in=ticked)
        action, key, value = form.cleaned_data.values()
        if action == "remove":
            count = bulk_edits.remove_tasks(dataset=dataset, tasks=tasks)
        else:
            count = bulk_edits.set_metadata(
                dataset=dataset, tasks=tasks, key=key, value=value if action == "set" else None
            )
        messages.success(
            request,
            f"{'Removed' if action == 'remove' else 'Changed'} {counted(count, 'task')} "
            "in the draft.",
        )
    return go_to(
        request,
        "datasets:detail",
        request.workspace.slug,
        dataset.id,
        query=request.GET.urlencode(),
    )


@workspace_access(Capability.WRITE)
@require_POST
def change_files(request: WorkspaceRequest, task_id: UUID) -> HttpResponse:
    """Attaches files, each in place of any of its name, or removes one."""
    task = selectors.get_task(request.workspace, task_id)
    side = "expected_files" if request.GET.get("side") == "expected_files" else "input_files"
    with errors_as_messages(request):
        added = [
            stored_files.store(request.workspace.id, file.name or "", file)
            for file in request.FILES.getlist("files")
        ]
        gone = {request.POST.get("remove"), *(file["name"] for file in added)}
        services.change_task(
            task.dataset,
            task_id,
            lambda c: c.with_files(
                side, [f for f in getattr(c, side) if f["name"] not in gone] + added
            ),
        )
    return go_to(request, "datasets:task", request.workspace.slug, task_id)


@workspace_access(Capability.READ)
@require_GET
def task_detail(request: WorkspaceRequest, task_id: UUID) -> HttpResponse:
    task = selectors.get_task(request.workspace, task_id)
    if request.htmx:
        return _row(request, task.dataset, task)
    context = {"task": task, "criteria": parse_definitions(task.criteria)}
    context["sides"] = [
        ("input_files", "Input files", "The agent gets these.", task.input_files),
        ("expected_files", "Expected files", "The agent never sees these.", task.expected_files),
    ]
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
    try:
        services.remove_task(task=task, seen_revision=query_number(request, "revision", task.id))
    except ValidationError as error:
        return _row(request, task.dataset, task, problem=error.messages[0])
    return _row(request, task.dataset, None)


def _row(
    request: WorkspaceRequest, dataset: Dataset, task: Revision | None, problem: str = ""
) -> HttpResponse:
    if not request.htmx:
        return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)
    return render(
        request,
        "datasets/tasks.html#changed_row",
        frame(dataset) | {"task": task, "problem": problem},
    )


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
