from uuid import UUID

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_POST

from apps.accounts import audit
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.pages import go_to, query_ids, render_page
from apps.core.paging import PAGE_SIZE
from apps.core.spreadsheets import download
from apps.traces import exports, selectors
from apps.traces.charts import TimeCharts
from apps.traces.filters import TraceFilter
from apps.traces.forms import SavedViewForm
from apps.traces.models import SavedView, Session
from apps.traces.views.filtering import filter_bar, filtered, state_of


def chosen_sessions(request: WorkspaceRequest, wanted: TraceFilter) -> QuerySet[Session]:
    """The ticked rows, or with none ticked, everything that the filter finds."""
    if "session" in request.GET:
        return wanted.reach.sessions().filter(id__any=query_ids(request, "session"))
    return wanted.sessions()


@workspace_access(Capability.READ)
@require_GET
@filtered("90d")
def session_list(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    page = selectors.session_page(wanted, request.GET.get("cursor"), PAGE_SIZE)
    labels = selectors.labels_of(request.actor, page)
    count, is_capped = selectors.capped_count(wanted.sessions())
    context = filter_bar(request, wanted) | {
        "page": page,
        "rows": [(session, selectors.without_blanks(labels[session.id])) for session in page],
        "count": count,
        "is_capped": is_capped,
        "has_none": not (page or wanted.reach.sessions().filter(wanted.scope).exists()),
        "saved_views": SavedView.objects.within(
            wanted.workspaces if wanted.reach.is_whole else []
        ).order_by("name"),
    }
    return render_page(request, "traces/list.html", context, "results")


@workspace_access(Capability.READ)
@require_GET
@filtered("90d")
def histogram(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    clean, failed = selectors.histogram(wanted)
    series = {"No errors": clean, "With errors": failed}
    chart = TimeCharts(wanted).chart("histogram", "count", series, {"With errors": "errors>0"})
    return render(request, "traces/list.html#histogram", {"chart": chart, "wanted": wanted})


@workspace_access(Capability.READ)
@require_GET
@filtered("90d")
def export(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponseBase:
    sessions = selectors.walk_sessions(chosen_sessions(request, wanted))
    as_otlp = request.GET.get("format") == "otlp"
    chosen = {"ticked": len(request.GET.getlist("session")), "period": str(wanted.period)}
    audit.record(request.actor, "traces.exported", request.workspace.name, after=chosen)
    if as_otlp:
        return download("traces.jsonl", exports.sessions_as_otlp(sessions))
    return download("sessions.csv", exports.sessions_as_csv(request.actor, sessions))


@workspace_access(Capability.READ_TRACES)
@require_POST
def save_view(request: WorkspaceRequest) -> HttpResponse:
    form, query = SavedViewForm(request.POST), state_of(request).urlencode()
    if form.is_valid():
        name = form.cleaned_data["name"]
        SavedView.objects.update_or_create(
            workspace=request.workspace, name=name, defaults={"query": query}
        )
        messages.success(request, f"Saved the view {name} for everyone in this workspace.")
    else:
        messages.error(request, "A view needs a name of at most 80 characters.")
    return go_to(request, "traces:list", request.workspace.slug, query=query)


@workspace_access(Capability.READ_TRACES)
@require_POST
def delete_view(request: WorkspaceRequest, view_id: UUID) -> HttpResponse:
    view = SavedView.objects.within(request.workspace).find(view_id)
    audit.record(request.actor, "saved_view.deleted", view.name)
    view.delete()
    return go_to(request, "traces:list", request.workspace.slug)
