from uuid import UUID

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.pages import go_to, query_ids, render_page
from apps.core.paging import PAGE_SIZE
from apps.traces import exports, saved_views, selectors
from apps.traces.charts import TimeCharts
from apps.traces.filters import TraceFilter
from apps.traces.forms import SavedViewForm
from apps.traces.models import Session
from apps.traces.views.filtering import filter_bar, filtered, reach_of, state_of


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
    first_page = None if request.GET.get("cursor") else page
    count, is_capped = selectors.capped_count(wanted.sessions(), first_page)
    context = filter_bar(request, wanted) | {
        "page": page,
        "rows": [(session, selectors.without_blanks(labels[session.id])) for session in page],
        "count": count,
        "is_capped": is_capped,
        "has_none": not (page or wanted.reach.sessions().filter(wanted.scope).exists()),
        "saved_views": saved_views.visible(wanted.reach),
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
    sessions, as_otlp = chosen_sessions(request, wanted), request.GET.get("format") == "otlp"
    ticked = len(request.GET.getlist("session"))
    return exports.export(request.actor, wanted, sessions, as_otlp=as_otlp, ticked=ticked)


@workspace_access(Capability.READ_TRACES)
@require_POST
def save_view(request: WorkspaceRequest) -> HttpResponse:
    form, query = SavedViewForm(request.POST), state_of(request).urlencode()
    if form.is_valid():
        name = form.cleaned_data["name"]
        saved_views.save(request.workspace, name, query)
        messages.success(request, f"Saved the view {name} for everyone in this workspace.")
    else:
        messages.error(request, "A view needs a name of at most 80 characters.")
    return go_to(request, "traces:list", request.workspace.slug, query=query)


@workspace_access(Capability.READ_TRACES)
@require_POST
def delete_view(request: WorkspaceRequest, view_id: UUID) -> HttpResponse:
    saved_views.delete(request.actor, saved_views.visible(reach_of(request)).find(view_id))
    return go_to(request, "traces:list", request.workspace.slug)
