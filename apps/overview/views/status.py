from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from apps.accounts.access import WorkspaceRequest, checks_own_secret, workspace_access
from apps.accounts.api_access import require_key
from apps.accounts.models import Capability
from apps.core import metrics
from apps.core.api_errors import explain
from apps.core.errors import ApiError, RateLimitedError
from apps.overview.status import Status


@workspace_access(Capability.DEPLOY)
@require_GET
def status_page(request: WorkspaceRequest) -> HttpResponse:
    context = {"status": Status(), "release": settings.RELEASE}
    return render(request, "overview/status.html", context)


@checks_own_secret
@csrf_exempt
@require_GET
def for_prometheus(request: HttpRequest) -> HttpResponse:
    try:
        if not require_key(request, None).user.is_deployment_admin:
            raise ApiError(403, "This needs a key of one of the deployment's administrators.")
    except (ApiError, RateLimitedError) as error:
        return explain(request, error)
    registry = metrics.registry()
    registry.register(Status())
    return HttpResponse(generate_latest(registry), CONTENT_TYPE_PLAIN_0_0_4)
