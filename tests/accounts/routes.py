"""Every route of the site, with an address that names real objects."""

import re
from dataclasses import dataclass
from io import BytesIO

from django.urls import URLResolver, get_resolver

from apps.accounts.access import rule_of
from apps.accounts.models import ApiKey
from apps.agents.models import Provider
from apps.core.uploads import store_upload
from apps.engine.services import try_model
from apps.traces.intake import start_import
from apps.traces.models import SavedView, Session, Turn
from evals_site.api import evals_api, manage_api
from tests.support import factories

PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>|\{(\w+)\}")
APIS = {"/api/v1/evals": evals_api, "/api/v1/manage": manage_api}


@dataclass(frozen=True)
class Route:
    pattern: str
    rule: object = None
    method: str = ""

    def url(self, ids):
        return PARAMETER.sub(lambda match: str(ids[match[1] or match[2]]), self.pattern)

    @property
    def names_an_object(self):
        return "_id" in self.pattern

    def __str__(self):
        return f"{self.method} {self.pattern}".strip()


def page_routes(patterns=None, prefix="/"):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + str(each.pattern)
        if not isinstance(each, URLResolver):
            yield Route(path, rule_of(each.callback))
        elif path.rstrip("/") not in APIS:
            yield from page_routes(each.url_patterns, path)


def api_routes():
    for prefix, api in APIS.items():
        for path, methods in api.get_openapi_schema(path_prefix=prefix)["paths"].items():
            for method in methods:
                yield Route(path, api.auth[0].capability, method.upper())


def fill(workspace):
    """One of everything, by the names that routes give their parameters."""
    organization = workspace.organization
    provider = Provider.objects.create(
        organization=organization, name="local", kind="compatible", base_url="http://127.0.0.1:9"
    )
    dataset = factories.make_dataset(workspace, criteria=[factories.NUMBER])
    run = factories.make_run(factories.make_benchmark(dataset))
    try_model(workspace=workspace, name="openai:right")
    factories.make_key(organization.memberships.earliest("id"), workspace)
    content = b"prompt,expected\nHi,Hello\n"
    upload = store_upload(
        workspace_id=workspace.id, name="a.csv", stream=BytesIO(content), size=len(content)
    )
    user = organization.memberships.earliest("id").user
    return {
        "trace_id": Turn.objects.within(workspace)[0].trace_id,
        "view_id": SavedView.objects.create(workspace=workspace, name="Errors").id,
        "price_id": organization.prices.create(model="own", input=1, output=1).id,
        "operation_id": start_import(workspace=workspace, user=user, upload=upload).id,
        "workspace": workspace.slug,
        "token": "unknown",
        "number": 1,
        "provider_id": provider.id,
        "key_id": ApiKey.objects.filter(workspace=workspace).latest("id").id,
        "upload_id": upload.id,
        "dataset_id": dataset.id,
        "task_id": dataset.revisions.earliest("id").task_id,
        "evaluation_id": run.benchmark_id,
        "run_id": run.id,
        "session_id": Session.objects.within(workspace)[0].id,
    }
