from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.text import storable
from apps.engine.failures import CallError
from apps.engine.services import try_model


@workspace_access(Capability.ADMINISTER)
@require_POST
def try_provider(request: WorkspaceRequest) -> HttpResponse:
    provider, model = (request.POST.get(name, "").strip() for name in ("provider", "model"))
    name = storable(f"{provider}:{model.removeprefix(provider + ':')}")
    context: dict[str, Any]
    try:
        context = {"reply": try_model(workspace=request.workspace, name=name)}
    except (CallError, ValidationError) as error:
        context = {"problem": error.message}
    return render(request, "agents/providers.html#test_result", context)
