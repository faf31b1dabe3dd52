from functools import wraps
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseBase

from apps.accounts.access import View, WorkspaceRequest, workspace_access
from apps.accounts.models import Capability, Feature
from apps.core.pages import go_to
from apps.monitors import selectors, services
from apps.monitors.models import Monitor

reads_monitors = workspace_access(Capability.READ, Feature.MONITORING)


def changes_monitors(view: View) -> View:
    @wraps(view)
    def guarded(request: WorkspaceRequest, **arguments: Any) -> HttpResponseBase:
        if not services.may_change(request.actor):
            raise PermissionDenied(services.READS_TOO_LITTLE)
        return view(request, **arguments)

    return workspace_access(Capability.WRITE, Feature.MONITORING)(guarded)


def get_monitor(request: WorkspaceRequest, monitor_id: UUID) -> Monitor:
    return selectors.monitors(request.workspace).find(monitor_id)


def to_monitor(request: WorkspaceRequest, monitor_id: UUID, query: str = "") -> HttpResponse:
    return go_to(request, "monitors:detail", request.workspace.slug, monitor_id, query=query)
