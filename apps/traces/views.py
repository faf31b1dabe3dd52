from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.traces.bodies import attributes_of
from apps.traces.models import Call, Session


@workspace_access(Capability.READ)
@require_GET
def session_detail(request: WorkspaceRequest, session_id: UUID) -> HttpResponse:
    session = Session.objects.within(request.workspace).find(session_id)
    calls = list(Call.objects.filter(turn__session=session).order_by("started_at"))
    context = {"session": session, "calls": zip(calls, attributes_of(calls), strict=True)}
    return render(request, "traces/session.html", context)
