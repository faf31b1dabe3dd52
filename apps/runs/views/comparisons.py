"""A run against another run, or against its own earlier grades."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.pages import query_ids, query_number
from apps.core.paging import keyset_page
from apps.runs import baselines, passes, selectors
from apps.runs.comparing import Comparing
from apps.runs.headline import finding
from apps.runs.models import Attempt, Run
from apps.runs.summary import summary_of

OFFERED_RUNS = 200
TASKS_A_PAGE = 25


@workspace_access(Capability.READ)
@require_GET
def compare(request: WorkspaceRequest) -> HttpResponse:
    runs = selectors.runs(request.workspace)
    run, baseline = (
        next(map(runs.find, query_ids(request, name)), None) for name in ("run", "baseline")
    )
    baseline = baseline or (baselines.usual_baseline(run) if run else None)
    latest = runs.only("number", "benchmark__name").order_by("-created_at")[:OFFERED_RUNS]
    offered = {*latest, *filter(None, (run, baseline))}
    context: dict[str, object] = {
        "run": run,
        "baseline": baseline,
        "offered": sorted(offered, key=lambda each: (each.benchmark.name, -each.number)),
    }
    if run and baseline:
        after, show = query_number(request, "after"), request.GET.get("show") or "regressed"
        value = min(query_number(request, "value", len(run.specs) - 1), len(run.specs) - 1)
        comparing = Comparing(baseline, run)
        figures = comparing.figures()
        shown, is_final = figures.comparisons[value], bool(run.finished_at and baseline.finished_at)
        context |= {
            "figures": figures,
            "value": value,
            "shown": shown,
            "is_final": is_final,
            "headline": finding(shown, is_final=is_final),
            "show": show,
            "task_filters": [
                ("regressed", "Broken", shown.regressed),
                ("improved", "Improved", shown.improved),
                ("changed", "Edited", figures.changed_tasks),
            ],
            "tasks": comparing.tasks(value, show, after=after, limit=TASKS_A_PAGE),
        }
    return render(request, "runs/compare.html", context)


@workspace_access(Capability.READ)
@require_GET
def earlier_grades(request: WorkspaceRequest, run_id: UUID) -> HttpResponse:
    run = selectors.runs(request.workspace).find(run_id)
    number = query_number(request, "pass", run.grading_pass - 1)
    context: dict[str, object] = {"run": run, "numbers": range(1, run.grading_pass)}
    for stored in run.earlier_passes.filter(number=number):
        earlier = passes.EarlierPass.of(run, stored)
        attempts = selectors.graded_attempts(run).select_related("revision")
        changed = passes.changed(run, attempts, number)
        page = keyset_page(
            changed, order=selectors.TASK_ORDER, cursor=request.GET.get("cursor"), scope=run.id
        )
        context |= {
            "earlier": earlier,
            "sides": [
                (f"Before: pass {number}", earlier.summary),
                (f"Now: pass {run.grading_pass}", summary_of(run)),
            ],
            "page": page,
            "rows": [_change(run, each) for each in page],
        }
    return render(request, "runs/earlier_grades.html", context)


def _change(run: Run, attempt: Attempt) -> tuple[Attempt, str, str]:
    value, repeat = divmod(attempt.cell_number, run.repeats)
    return attempt, run.specs[value].label, f"{value}.{repeat + 1}"
