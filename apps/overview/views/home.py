from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from apps.accounts.access import SignedInRequest, WorkspaceRequest, signed_in, workspace_access
from apps.accounts.actors import actors_of
from apps.accounts.models import Capability, Feature, Workspace
from apps.core.pages import refusal_page, render_page
from apps.feedback.models import Queue
from apps.feedback.queues import Standing, standings
from apps.feedback.selectors import queues
from apps.monitors.selectors import monitors, open_alerts
from apps.overview.real_work import real_work
from apps.runs.headline import briefs
from apps.runs.selectors import runs
from apps.traces.filters import TraceFilter
from apps.traces.models import Session
from apps.traces.views.filtering import filter_bar, filtered

LATEST_RUNS = 6


@signed_in
@require_GET
def front_door(request: SignedInRequest) -> HttpResponse:
    for actor in actors_of(request.user):
        for workspace in actor.workspaces:
            return redirect("accounts:start", workspace.slug)
    return refusal_page(request, 200, "No workspace yet", "Ask an admin to add you to one.")


@workspace_access(Capability.READ)
@require_GET
@filtered("7d")
def home(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    latest = briefs(runs(request.workspace).order_by("-id")[:LATEST_RUNS])
    context = {"latest": latest, "is_live": any(not each.run.finished_at for each in latest)}
    if not request.htmx:
        live = list(monitors(request.workspace)) if request.actor.has(Feature.MONITORING) else []
        context["queues"] = _unfinished_queues(request.workspace)
        context["alerts"] = list(open_alerts(live).values())
        if wanted.reach.is_whole and Session.objects.filter(wanted.scope).exists():
            context |= filter_bar(request, wanted) | real_work(wanted, live)
    return render_page(request, "overview/home.html", context, "latest_runs")


def _unfinished_queues(workspace: Workspace) -> list[tuple[Queue, Standing]]:
    found = list(queues(workspace).order_by("-id"))
    progress = standings(found)
    return [(each, progress[each.id]) for each in found if progress[each.id].left]
