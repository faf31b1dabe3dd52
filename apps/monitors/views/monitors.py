from typing import Any
from uuid import UUID

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts.access import WorkspaceRequest
from apps.core.pages import query_number
from apps.core.paging import keyset_page
from apps.grading.definitions import Judge
from apps.grading.statistics.cusum import FEWEST_IN_BASELINE, Cusum
from apps.monitors import selectors, services
from apps.monitors.charts import charts_of
from apps.monitors.corrected import corrected
from apps.monitors.criteria import criteria_of
from apps.monitors.daily_cap import spent_today
from apps.monitors.figures import Figures, by_monitor
from apps.monitors.models import Monitor, Result
from apps.monitors.views.access import get_monitor, reads_monitors
from apps.traces.filters import TraceFilter
from apps.traces.periods import Period
from apps.traces.views.filtering import filter_bar, filtered, reach_of
from apps.workflows.selectors import named, workflows

SHOWN_REQUESTS = 15
SHOWN_IN_SESSION = 200
# With more results than this, the page comes first and its figures follow.
QUICK_RESULTS = 5000


@reads_monitors
@require_GET
def monitor_list(request: WorkspaceRequest) -> HttpResponse:
    workspace, given = request.workspace, request.GET.get("workflow")
    found = selectors.monitors(workspace, given)
    page = keyset_page(found, order=["-id"], cursor=request.GET.get("cursor"))
    tallies = by_monitor(page.items, Period.named("7d").since)
    context = {
        "page": page,
        "rows": [(each, tallies[each.id]) for each in selectors.described(page)],
        "workflow": named(workspace, given)[0] if given else None,
        "workflows": workflows(workspace).order_by("name") if request.actor.sees_workflows else (),
        "may_change": services.may_change(request.actor),
    }
    return render(request, "monitors/list.html", context)


@reads_monitors
@require_GET
@filtered("7d")
def detail(request: WorkspaceRequest, wanted: TraceFilter, monitor_id: UUID) -> HttpResponse:
    monitor = get_monitor(request, monitor_id)
    backlog = selectors.backfill_left(monitor)
    # Nothing stores a backfill's size, so each poll passes on the most that has been seen.
    backlog_size = max(backlog.left, query_number(request, "of"))
    context = filter_bar(request, wanted) | {
        "monitor": monitor,
        "may_change": services.may_change(request.actor),
        "backlog": backlog,
        "backlog_size": backlog_size,
        "backlog_done": backlog_size - backlog.left,
    }
    if request.htmx.target == "backfill":
        return render(request, "monitors/detail.html#backfill", context)
    if request.htmx.target == "figures":
        return render(request, "monitors/figures.html", context | _figures(monitor, wanted))
    results = selectors.results([monitor], wanted.period.since, wanted.period.until)
    if not results[QUICK_RESULTS:].exists():
        context |= _figures(monitor, wanted)
    shows_errors = request.GET.get("show") == "errors"
    listed = results.filter(state=Result.State.ERROR if shows_errors else Result.State.FAILED)
    baseline = Cusum(**selectors.baseline_of(monitor))
    context |= {
        "setup": selectors.described([monitor])[0],
        "alert": selectors.open_alerts([monitor]).get(monitor),
        "alerts": selectors.latest_alerts(monitor),
        "baseline": baseline,
        "needed": FEWEST_IN_BASELINE,
        "usual_rate": baseline.baseline_passes / (baseline.baseline_size or 1),
        "shows_errors": shows_errors,
        "page": keyset_page(
            selectors.readable(listed, wanted.reach),
            order=["-at", "-id"],
            cursor=request.GET.get("cursor"),
            limit=SHOWN_REQUESTS,
            scope=monitor.id,
        ),
    }
    return render(request, "monitors/detail.html", context)


def _figures(monitor: Monitor, wanted: TraceFilter) -> dict[str, Any]:
    period, criteria = wanted.period, criteria_of(monitor)
    figures = Figures(monitor, (period.since, period.until), period.starts)
    by_name = {each.name: each for each in criteria}
    corrections = corrected(monitor, criteria, figures, wanted.reach)
    tied = {each.fingerprint for each in corrections}
    judges = [each for each in criteria if isinstance(each, Judge)]
    return {
        "total": figures.total,
        "charts": charts_of(monitor, figures, wanted),
        "criteria": [(each, by_name.get(each.name)) for each in figures.criteria(by_name)],
        "corrected": corrections,
        "untied": [each for each in judges if each.fingerprint(monitor.judge_model) not in tied],
        "spent_today": spent_today(monitor),
    }


@reads_monitors
@require_GET
def session_grades(request: WorkspaceRequest, session_id: UUID) -> HttpResponse:
    if not reach_of(request).sessions().filter(id=session_id).exists():
        raise Http404("No such trace session.")
    found = Result.objects.filter(turn__session=session_id).select_related("turn", "monitor")
    if not (results := list(found.order_by("at", "turn", "monitor")[:SHOWN_IN_SESSION])):
        return HttpResponse()
    return render(request, "monitors/session_grades.html", {"results": results})
