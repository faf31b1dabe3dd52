"""The taxonomy, and the page of one workflow."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts import audit
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability, Feature
from apps.benchmarks.selectors import benchmarks
from apps.core.forms import errors_as_messages, errors_on, posted
from apps.core.pages import go_to, query_ids
from apps.core.spreadsheets import download
from apps.core.text import counted
from apps.datasets.selectors import datasets, with_saved_size
from apps.monitors.models import Monitor
from apps.overview.workflows import samples, usage
from apps.overview.workflows.forms import ChoiceForm, SampleForm, WorkflowForm
from apps.traces.charts import TimeCharts
from apps.traces.conditions import WORKFLOW
from apps.traces.filters import TraceFilter
from apps.traces.selectors import SESSION_ORDER, labels_of
from apps.traces.views.filtering import filter_bar, filtered, reach_of, state_of
from apps.workflows import decisions, filing, taxonomy
from apps.workflows.models import Workflow
from apps.workflows.selectors import workflows
from apps.workflows.suggestions import open_suggestions

reading = workspace_access(Capability.READ_TRACES, Feature.WORKFLOWS)
managing = workspace_access(Capability.MANAGE_WORKFLOWS, Feature.WORKFLOWS)
PERIOD = "30d"
LISTED_CHATS, LISTED_OTHERS = 8, 20


def frame(request: WorkspaceRequest) -> dict[str, Any]:
    """What every tab shows."""
    return {
        "status": filing.status(request.workspace),
        "suggestion_count": open_suggestions(request.workspace).count(),
    }


def _table(request: WorkspaceRequest, wanted: TraceFilter) -> tuple[list[usage.Usage], str]:
    sort = request.GET.get("sort", "")
    sort = sort if sort.removeprefix("-") in ("name", *usage.FIGURES) else "-chats"
    rows = usage.usage_of(wanted, workflows(request.workspace).only("name"))
    return usage.in_order(rows, sort), sort


def _period_bar(request: WorkspaceRequest, wanted: TraceFilter) -> dict[str, Any]:
    # The Traces page has a default period of its own.
    state = state_of(request, period=[wanted.period.preset])
    return filter_bar(request, wanted) | {"traces_query": state.urlencode()}


@reading
@require_GET
@filtered(PERIOD)
def taxonomy_tab(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    rows, sort = _table(request, wanted)
    headings = [("name", "Workflow", "-name" if sort == "name" else "name")] + [
        (key, name, key if sort == f"-{key}" else f"-{key}") for key, name in usage.FIGURES.items()
    ]
    archived = Workflow.objects.within(request.workspace).exclude(archived_at=None)
    context = {
        "rows": rows if len(rows) > 1 else [],
        "headings": headings,
        "sorted_by": sort.removeprefix("-"),
        "is_descending": sort.startswith("-"),
        "archived": archived.filter(merged_into=None).only("name").order_by("name"),
    }
    context |= frame(request) | _period_bar(request, wanted)
    return render(request, "workflows/taxonomy.html", context)


@reading
@require_GET
@filtered(PERIOD)
def export(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponseBase:
    chosen = {"period": str(wanted.period)}
    audit.record(request.actor, "workflows.exported", request.workspace.name, after=chosen)
    return download("workflows.csv", usage.as_csv(_table(request, wanted)[0]))


@reading
@require_GET
def filing_status(request: WorkspaceRequest) -> HttpResponse:
    return _filing_update(request)


def _filing_update(request: WorkspaceRequest) -> HttpResponse:
    context = {"status": filing.status(request.workspace), "is_update": True}
    return render(request, "workflows/parts.html#filing", context)


@managing
@require_POST
def steer_filing(request: WorkspaceRequest) -> HttpResponse:
    if "stop" in request.POST:
        filing.stop_walk(request.workspace)
    else:
        filing.restart_walk(request.workspace)
    if request.htmx:
        return _filing_update(request)
    return go_to(request, "overview:workflows", request.workspace.slug)


@reading
@require_GET
@filtered(PERIOD)
def detail(request: WorkspaceRequest, wanted: TraceFilter, workflow_id: UUID) -> HttpResponse:
    workspace = request.workspace
    same = Workflow.objects.within(workspace).filter(id=workflow_id)
    if merged := same.exclude(merged_into=None).first():
        return go_to(request, "overview:workflow", workspace.slug, merged.merged_into_id)
    workflow = workflows(workspace).find(workflow_id)
    its, figures = usage.narrowed(wanted, workflow.id), usage.usage_of_one(wanted, workflow)
    chats = its.sessions().order_by(*SESSION_ORDER)
    latest, failing = (
        list(each[:LISTED_CHATS]) for each in (chats, chats.filter(samples.IS_FAILING))
    )
    labels = labels_of(request.actor, latest + failing)
    marks = {id: [each for each in found if each.kind != WORKFLOW] for id, found in labels.items()}
    tagged = datasets(workspace).filter(workflows=workflow)
    evaluations = benchmarks(workspace).filter(links__dataset__workflows=workflow)
    monitors = Monitor.objects.within(workspace).filter(
        archived_at=None, targets__workflow=workflow
    )
    charts = TimeCharts(its)
    context = {
        "workflow": workflow,
        "status": filing.status(workspace),
        "row": figures,
        "chats_chart": charts.chart("bars", "count", {"Chats": figures.chats_over_time}),
        "cost_chart": charts.chart("bars", "dollars", {"Cost": figures.cost_over_time}),
        "latest": [(each, marks.get(each.id, [])) for each in latest],
        "failing": [(each, marks.get(each.id, [])) for each in failing],
        "datasets": with_saved_size(tagged).order_by("-id")[:LISTED_OTHERS],
        "evaluations": evaluations.only("name", "run_count")
        .distinct()
        .order_by("-id")[:LISTED_OTHERS],
        "has_monitoring": request.actor.has(Feature.MONITORING),
        "monitors": monitors.only("name", "is_paused").distinct().order_by("-id")[:LISTED_OTHERS],
    }
    return render(request, "workflows/workflow.html", context | _period_bar(request, wanted))


@managing
@require_http_methods(["GET", "POST"])
def describe(request: WorkspaceRequest, workflow_id: UUID | None = None) -> HttpResponse:
    """A new one is founded on the chats that `?session=` names."""
    actor, workspace = request.actor, request.workspace
    workflow = workflows(workspace).find(workflow_id) if workflow_id else None
    ticked = [] if workflow else query_ids(request, "session")
    chats = list(reach_of(request).sessions().filter(id__any=ticked).only("title"))
    form = WorkflowForm(posted(request), reach=reach_of(request), workflow=workflow)
    if form.is_valid():
        with errors_on(form), transaction.atomic():
            if saved := workflow:
                taxonomy.change(actor=actor, workflow=saved, wanted=form.wanted())
            else:
                saved = taxonomy.create(actor=actor, workspace=workspace, wanted=form.wanted())
            if ids := [each.id for each in chats]:
                decisions.decide(actor=actor, workflow=saved, session_ids=ids, belongs=True)
            return go_to(request, "overview:workflow", workspace.slug, saved.id)
    context = {"form": form, "workflow": workflow, "chats": chats}
    return render(request, "workflows/form.html", context)


@managing
@require_http_methods(["GET", "POST"])
def merge(request: WorkspaceRequest, workflow_id: UUID) -> HttpResponse:
    workflow = workflows(request.workspace).find(workflow_id)
    form = ChoiceForm(posted(request), among=workflows(request.workspace).exclude(id=workflow.id))
    if form.is_valid():
        with errors_on(form):
            into = form.cleaned_data["workflow"]
            taxonomy.merge(actor=request.actor, workflow=workflow, into=into)
            messages.success(request, f"Merged {workflow.name} into {into.name}.")
            return go_to(request, "overview:workflow", request.workspace.slug, into.id)
    return render(request, "workflows/merge.html", {"form": form, "workflow": workflow})


@managing
@require_POST
def archive(request: WorkspaceRequest, workflow_id: UUID) -> HttpResponse:
    workflow = workflows(request.workspace).find(workflow_id)
    taxonomy.archive(actor=request.actor, workflow=workflow)
    messages.success(request, f"Archived {workflow.name}.")
    return go_to(request, "overview:workflows", request.workspace.slug)


@managing
@require_POST
def restore(request: WorkspaceRequest, workflow_id: UUID) -> HttpResponse:
    workflow = Workflow.objects.within(request.workspace).find(workflow_id)
    with errors_as_messages(request):
        taxonomy.restore(actor=request.actor, workflow=workflow)
        messages.success(request, f"Restored {workflow.name}.")
    return go_to(request, "overview:workflows", request.workspace.slug)


@reading
@require_http_methods(["GET", "POST"])
def build_dataset(request: WorkspaceRequest, workflow_id: UUID) -> HttpResponse:
    """Whoever reads all traces may add chats to datasets."""
    workflow = workflows(request.workspace).find(workflow_id)
    form = SampleForm(posted(request), initial={"name": workflow.name})
    if form.is_valid():
        values = form.cleaned_data
        wanted = TraceFilter.from_page(reach_of(request), QueryDict(), default=values.pop("period"))
        with errors_on(form):
            built = samples.build_dataset(
                actor=request.actor, workflow=workflow, wanted=wanted, **values
            )
            added = f"Added {counted(built.tasks, 'task')} to the draft."
            if built.failures:
                added += f" It starts with {counted(built.failures, 'chat')} that went wrong."
            messages.success(request, added)
            return go_to(request, "datasets:detail", request.workspace.slug, built.dataset.id)
    return render(request, "workflows/build.html", {"form": form, "workflow": workflow})
