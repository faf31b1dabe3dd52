"""The JSON APIs. The first two are put together from each app's `reads` and `writes`."""

from collections.abc import Iterable

from ninja import Router
from pydantic import BaseModel

from apps.accounts import api as accounts
from apps.accounts.api_access import KeyAuth
from apps.accounts.models import Capability
from apps.agent_api import api as agent_api
from apps.benchmarks import api as benchmarks
from apps.core.api import Renderer, StorableJsonParser
from apps.core.api_errors import explain, handle_errors
from apps.datasets import api as datasets
from apps.feedback import api as feedback
from apps.feedback.api.feedback import intake as feedback_intake
from apps.grading import api as grading
from apps.monitors import api as monitors
from apps.overview import api as overview
from apps.runs import api as runs
from apps.traces import api as traces
from apps.workflows import api as workflows
from evals_site.openapi import DocumentedApi


class AgentsRefusal(BaseModel):
    detail: str


class AgentsApi(DocumentedApi):
    """It keeps the names and errors that an existing client reads."""

    bad_request_status = 422

    def refusal(self, status: int) -> type[BaseModel]:
        return AgentsRefusal

    def path_parameter(self, argument: str) -> str:
        return argument


def _api(
    name: str,
    title: str,
    capability: Capability,
    routers: Iterable[Router],
    docs_in: str = "",
    kind: type[DocumentedApi] = DocumentedApi,
) -> DocumentedApi:
    api = kind(
        title=title,
        description=f"Send a key that has `{capability}`, as a bearer token or in `X-API-Key`.",
        urls_namespace=name,
        auth=KeyAuth(capability),
        parser=StorableJsonParser(),
        renderer=Renderer(),
        openapi_url=f"{docs_in}/openapi.json",
        docs_url=f"{docs_in}/docs",
    )
    handle_errors(api, agent_api.explain_in_detail if kind is AgentsApi else explain)
    for router in routers:
        api.add_router("", router)
    return api


# `/workflows/{id}` would take the overview's `/workflows/usage`, if it came first.
APPS = (
    *(accounts, datasets, grading, benchmarks, runs, traces, feedback, monitors),
    *(overview, workflows),
)
evals_api = _api("evals_api", "Evals API", Capability.READ, (app.reads for app in APPS))
manage_api = _api("manage_api", "Evals writes", Capability.WRITE, (app.writes for app in APPS))
feedback_api = _api(
    "feedback_api", "Feedback", Capability.SEND_TRACES, [feedback_intake], docs_in="/feedback"
)
agents_api = _api(
    "agents_api", "Agents and their datasets", Capability.READ, [agent_api.router], kind=AgentsApi
)
APIS = {"evals": evals_api, "manage": manage_api, "feedback": feedback_api, "agents": agents_api}
