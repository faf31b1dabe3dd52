from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.agents.providers import providers_of
from apps.benchmarks import services as benchmark_services
from apps.benchmarks.models import Benchmark
from apps.benchmarks.selectors import benchmarks, datasets_of, with_workflows, workflows_of
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to, render_page
from apps.core.paging import keyset_page
from apps.datasets.tagging import page_filter
from apps.runs import charts, forms, selectors, services
from apps.runs.estimate import estimate
from apps.runs.headline import briefs


@workspace_access(Capability.READ)
@require_GET
def evaluation_list(request: WorkspaceRequest) -> HttpResponse:
    found = benchmarks(request.workspace).filter(name__icontains=request.GET.get("q", ""))
    given = request.GET.get("workflow", "")
    found = found.filter(page_filter(request.actor, request.workspace, given, "links__dataset"))
    page = keyset_page(found.distinct(), order=["-id"], cursor=request.GET.get("cursor"))
    latest = selectors.runs(request.workspace).filter(
        benchmark__in=page.items, number=F("benchmark__run_count")
    )
    by_evaluation = {brief.run.benchmark_id: brief for brief in briefs(latest)}
    rows = [
        (each, workflows_of(each), by_evaluation.get(each.id))
        for each in with_workflows(page.items)
    ]
    return render_page(request, "runs/evaluations.html", {"page": page, "rows": rows}, "results")


@workspace_access(Capability.READ)
@require_GET
def history(request: WorkspaceRequest, evaluation_id: UUID) -> HttpResponse:
    benchmark = benchmarks(request.workspace).find(evaluation_id)
    runs = benchmark.runs.prefetch_related("versions__dataset")
    page = keyset_page(runs, order=["-number"], cursor=request.GET.get("cursor"))
    rows = briefs(page)
    oldest_first = [(brief.run, brief.summary) for brief in reversed(rows)]
    has_baseline = bool(benchmark.pinned_run_id) or len(benchmark.specs) > 1
    context = {
        "benchmark": benchmark,
        "datasets": datasets_of(benchmark),
        "workflows": lambda: workflows_of(benchmark),
        "page": page,
        "rows": rows,
        "is_live": any(not run.finished_at for run in page),
        "chart": charts.history_chart(request.workspace.slug, oldest_first),
        "gate_command": f"context evals runs start {benchmark.id} --wait"
        + " --fail-on-regression" * has_baseline,
        "has_baseline": has_baseline,
    }
    return render_page(request, "runs/history.html", context, "history")


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def design(request: WorkspaceRequest, evaluation_id: UUID | None = None) -> HttpResponse:
    workspace = request.workspace
    existing = benchmarks(workspace).find(evaluation_id) if evaluation_id else None
    initial = forms.prefilled(workspace, request.GET)
    form = forms.EvaluationForm(
        posted(request),
        workspace=workspace,
        initial=forms.initial_values(existing) if existing else initial,
    )
    if form.is_valid():
        with errors_on(form), transaction.atomic():
            benchmark = benchmark_services.save_benchmark(
                benchmark=existing or Benchmark(workspace=workspace), design=form.design()
            )
            if "only_save" in request.POST:
                return go_to(request, "runs:evaluation", workspace.slug, benchmark.id)
            run = services.start_run(
                benchmark=benchmark, started_by=request.user, options=form.options()
            )
            return go_to(request, "runs:detail", workspace.slug, run.id)
    providers = list(providers_of(request.actor.organization))
    context = {"form": form, "benchmark": existing, "providers": providers}
    return render(request, "runs/design.html", context)


@workspace_access(Capability.WRITE)
@require_POST
def estimate_panel(request: WorkspaceRequest) -> HttpResponse:
    form = forms.EvaluationForm(request.POST, workspace=request.workspace)
    form.full_clean()
    planned, repeats = form.design(), form.cleaned_data.get("runs_per_task", 1)
    context = {"estimate": estimate(workspace=request.workspace, design=planned, repeats=repeats)}
    return render(request, "runs/design.html#estimate", context)


@workspace_access(Capability.WRITE)
@require_POST
def run_again(request: WorkspaceRequest, evaluation_id: UUID) -> HttpResponse:
    benchmark = benchmarks(request.workspace).find(evaluation_id)
    options = forms.options_of_last_run(benchmark)
    try:
        run = services.start_run(benchmark=benchmark, started_by=request.user, options=options)
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
        return go_to(request, "runs:evaluation", request.workspace.slug, benchmark.id)
    return go_to(request, "runs:detail", request.workspace.slug, run.id)


@workspace_access(Capability.WRITE)
@require_POST
def archive(request: WorkspaceRequest, evaluation_id: UUID) -> HttpResponse:
    benchmark = benchmarks(request.workspace).find(evaluation_id)
    services.archive_with_runs(actor=request.actor, benchmark=benchmark)
    messages.success(request, f"Archived {benchmark.name}.")
    return go_to(request, "runs:evaluations", request.workspace.slug)
