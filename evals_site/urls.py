from django.urls import include, path

from apps.accounts.access import public
from apps.core import views as core
from apps.overview.sample.endpoint import chat_completions, mcp_server
from apps.overview.views.home import front_door
from apps.overview.views.status import for_prometheus
from apps.traces.otlp import receiver
from evals_site.api import agents_api, evals_api, feedback_api, manage_api

WITH_PAGES = (
    *("accounts", "agents", "traces", "engine", "grading", "datasets", "runs", "feedback"),
    *("monitors", "overview"),
)
in_workspace = [path("", include(f"apps.{app}.urls")) for app in WITH_PAGES]

urlpatterns = [
    path("", front_door, name="home"),
    path("healthz", public(core.health), name="health"),
    path("metrics", for_prometheus, name="metrics"),
    path("", include("apps.accounts.entrance_urls")),
    path("w/<slug:workspace>/", include(in_workspace)),
    path("api/v1/evals/", evals_api.urls),
    path("api/v1/manage/", manage_api.urls),
    path("api/v1/", feedback_api.urls),
    path("v1/traces", receiver.receive, name="otlp"),
    path("api/public/otel/v1/traces", receiver.receive, name="otlp_langfuse"),
    path("v1/", agents_api.urls),
    path("samples/v1/chat/completions", chat_completions),
    path("samples/v1/mcp", mcp_server),
]

handler400, handler403, handler404 = core.bad_request, core.forbidden, core.not_found
handler500 = core.server_error
