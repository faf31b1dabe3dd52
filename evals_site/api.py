"""The JSON APIs. The first two are put together from each app's `reads` and `writes`."""

from collections.abc import Iterable

from ninja import NinjaAPI, Router

from apps.accounts import api as accounts
from apps.accounts.api_access import KeyAuth
from apps.accounts.models import Capability
from apps.agent_api import api as agent_api
from apps.benchmarks import api as benchmarks
from apps.core.api import StorableJsonParser, handle_errors
from apps.datasets import api as datasets
from apps.feedback import api as feedback
from apps.feedback.api.feedback import intake as feedback_intake
from apps.monitors import api as monitors
from apps.overview import api as overview
from apps.runs import api as runs
from apps.traces import api as traces
from apps.workflows import api as workflows


def _api(
    name: str, title: str, capability: Capability, routers: Iterable[Router], docs_in: str = ""
) -> NinjaAPI:
    api = NinjaAPI(
        title=title,
        urls_namespace=name,
        auth=KeyAuth(capability),
        parser=StorableJsonParser(),
        openapi_url=f"{docs_in}/openapi.json",
        docs_url=f"{docs_in}/docs",
    )
    handle_errors(api)
    for router in routers:
        api.add_router("", router)
    return api


APPS = (accounts, datasets, benchmarks, runs, traces, feedback, workflows, monitors, overview)
evals_api = _api("evals_api", "Evals API", Capability.READ, (app.reads for app in APPS))
manage_api = _api("manage_api", "Evals writes", Capability.WRITE, (app.writes for app in APPS))
feedback_api = _api(
    "feedback_api", "Feedback", Capability.SEND_TRACES, [feedback_intake], docs_in="/feedback"
)

agents_api = NinjaAPI(
    title="Agents and their datasets",
    urls_namespace="agents_api",
    auth=KeyAuth(Capability.READ),
    parser=StorableJsonParser(),
)
handle_errors(agents_api, agent_api.explain_in_detail)
agents_api.add_router("", agent_api.router)
