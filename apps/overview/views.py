from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from apps.accounts.access import SignedInRequest, WorkspaceRequest, signed_in, workspace_access
from apps.accounts.actors import actors_of
from apps.accounts.models import Capability
from apps.core.pages import render_page
from apps.runs.headline import briefs
from apps.runs.selectors import runs

LATEST_RUNS = 6


@signed_in
@require_GET
def front_door(request: SignedInRequest) -> HttpResponse:
    for actor in actors_of(request.user):
        for workspace in actor.workspaces:
            return redirect("overview:home", workspace.slug)
    context = {"title": "No workspace yet", "message": "Ask an admin to add you to one."}
    return render(request, "refusal.html", context)


@workspace_access(Capability.READ)
@require_GET
def home(request: WorkspaceRequest) -> HttpResponse:
    latest = briefs(runs(request.workspace).order_by("-id")[:LATEST_RUNS])
    context = {"latest": latest, "is_live": any(not each.run.finished_at for each in latest)}
    return render_page(request, "overview/home.html", context, "latest_runs")
