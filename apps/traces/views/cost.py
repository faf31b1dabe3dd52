from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts import audit
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.spreadsheets import download
from apps.traces import exports, selectors
from apps.traces.charts import cost_charts
from apps.traces.conditions import check_on, field_name, is_on
from apps.traces.figures import SPLITS, Figures, Report
from apps.traces.filters import TraceFilter
from apps.traces.views.filtering import filter_bar, filtered

LISTED_GROUPS = 50
PERCENTILES = {"p50": "Median", "p95": "95th", "p99": "99th"}


def _report(request: WorkspaceRequest, wanted: TraceFilter) -> Report:
    split = request.GET.get("split") or "agent"
    check_on(request.actor, split)
    return Report(wanted, "" if split == "none" else split)


@workspace_access(Capability.READ_TRACES)
@require_GET
@filtered("30d")
def cost(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    report, latency = _report(request, wanted), request.GET.get("latency", "")
    latency = latency if latency in PERCENTILES else "p95"
    found = report.breakdown(LISTED_GROUPS)
    total, groups = Figures.sum(found.whole), found.groups
    metadata = selectors.metadata_fields(report.facets)
    splits = [key for key in (*SPLITS, *metadata) if is_on(request.actor, key)]
    context = filter_bar(request, wanted) | {
        "report": report,
        "split_name": field_name(report.split),
        "splits": [("none", "Nothing"), *((key, field_name(key)) for key in splits)],
        "total": total,
        "groups": [
            (name, each, each.known_cost / (total.known_cost or 1)) for name, each in groups.items()
        ],
        "rest": total.less(list(groups.values())) if groups and not report.overlaps else None,
        "charts": cost_charts(report, found, latency),
        "percentiles": PERCENTILES.items(),
        "latency": latency,
        "unpriced": total.unpriced_calls and selectors.unpriced_during(wanted),
    }
    return render(request, "traces/cost.html", context)


@workspace_access(Capability.READ_TRACES)
@require_GET
@filtered("30d")
def export(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponseBase:
    report = _report(request, wanted)
    chosen = {"period": str(wanted.period), "split": report.split}
    audit.record(request.actor, "cost.exported", request.workspace.name, after=chosen)
    return download("cost.csv", exports.figures_as_csv(report))
