"""A row for each endpoint that Context Evals publishes. docs/api.md lists where we differ."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from uuid import uuid4

import pytest
from django.test import Client
from django.utils import timezone

from apps.accounts.actors import actor_for
from apps.accounts.models import Deployment
from apps.accounts.services import create_workspace
from apps.datasets.models import Dataset
from apps.datasets.services import archive_dataset
from apps.feedback.models import Feedback, Scorecard
from apps.monitors.models import Monitor
from apps.runs.models import Run
from apps.traces import selectors, walks
from tests.support import factories
from tests.support.api import Api
from tests.support.otlp import AN_HOUR_AGO, chat, span, usage

BASE = "/api/v1/evals"
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
RUN = "id orgId evaluationId topicId status stopReason costUsd createdAt axis done total"
RUN += " cells.id cells.score comparisons.baseline comparisons.candidate comparisons.difference"
RUN += " comparisons.interval comparisons.pValue comparisons.verdict values.label values.passed"
RUN += " values.failed values.agentErrors values.judgeErrors values.notRun values.passRate"
RUN += " values.interval values.score values.passHatK values.costUsd"
BENCHMARK = "id axis values.label judgeModel threshold runCount"
DATASET = "id orgId workspaceId name description ownerId visibility"
ITEM = "id prompt golden metadata inputFiles expectedFiles"
RESULT = "taskId cellId answer outcome score grades sessionId"
SESSION = "id externalId startedAt modelCalls errors inputTokens outputTokens cacheReadTokens"
SESSION += " costUsd unpricedCalls workflows"
WALK = "totalCount totalCountIsCapped window.from window.to window.writtenBy readSource"
MONITOR = "id name revision state passMark targets.kind targets.samplePercent definitions"
JUDGE = "id orgId createdById name description instructions outputType type scorecardCount"
SCORECARD = "id orgId createdById name description isActive judges scopes.workspaceId"


@dataclass(frozen=True)
class Endpoint:
    path: str
    fields: str  # Of the object, or of each row.
    order: tuple = ()  # A field, and its values from the first row to the last.
    most: int = 0  # The largest page, if it is paged. Any other list is a bare array.
    beside_rows: str = ""
    is_scoped: bool = False

    def __str__(self):
        return self.path


NEWEST_FIRST = ("name", ["C", "B", "A"])
LAST_CHAT_FIRST = ("agent", ["c", "b", "a"])
ENDPOINTS = [
    Endpoint("/benchmarks", BENCHMARK, NEWEST_FIRST, is_scoped=True),
    Endpoint("/benchmarks/{evaluationId}", BENCHMARK),
    Endpoint(
        "/benchmarks/{evaluationId}/datasets", "id evaluationId datasetId order", ("order", [0])
    ),
    Endpoint("/benchmarks/{evaluationId}/runs", RUN, ("number", [2, 1])),
    Endpoint("/runs/{runId}/status", RUN),
    Endpoint("/runs/{runId}/tasks", RESULT, ("label", ["openai:right", "openai:wrong"] * 3), 50),
    Endpoint("/runs/{runId}/tasks/{taskId}", RESULT),
    Endpoint("/datasets", DATASET, NEWEST_FIRST, is_scoped=True),
    Endpoint("/datasets/{datasetId}", DATASET),
    Endpoint("/datasets/{datasetId}/items", ITEM, ("golden", ["1", "2", "3"]), 100),
    Endpoint("/items/{taskId}", ITEM),
    Endpoint("/traces/sessions", SESSION, LAST_CHAT_FIRST, 100, WALK, is_scoped=True),
    Endpoint("/traces/calls", "id model costUsd", LAST_CHAT_FIRST, 100, WALK, is_scoped=True),
    Endpoint(
        "/analytics/records",
        "id kind costUsd outcome feedback",
        LAST_CHAT_FIRST,
        100,
        WALK,
        is_scoped=True,
    ),
    Endpoint(
        "/feedback",
        "traceId userId score positive comment",
        ("comment", ["C", "B", "A"]),
        100,
        is_scoped=True,
    ),
    Endpoint("/feedback/enabled", "enabled"),
    Endpoint("/feedback/schemas", "schemas.id schemas.scorecardId schemas.questions"),
    Endpoint("/judges", JUDGE),
    Endpoint("/scorecards", SCORECARD, ("name", ["A", "B", "C"])),
    Endpoint("/monitors/{monitorId}", MONITOR),
    Endpoint("/monitors", MONITOR, NEWEST_FIRST, is_scoped=True),
]
PAGED = [each for each in ENDPOINTS if each.most]
WALKED = [each.path for each in ENDPOINTS if each.beside_rows]


@pytest.fixture
def chats(send):
    for n, name in enumerate("abc", 1):
        send(*chat(trace=n, session=name, at=AN_HOUR_AGO + 10 * n, agent_name=name))


@pytest.fixture
def ids(workspace, models, chats):
    """Three of everything, named A, B and C in the order that they were made."""
    for name in "ABC":
        dataset = factories.make_dataset(workspace, criteria=[factories.NUMBER], name=name)
        benchmark = factories.make_benchmark(dataset, "right", "wrong")
        benchmark.name = name
        benchmark.save()
        factories.make_scorecard(workspace, name=name)
        Feedback.objects.create(workspace=workspace, about="turn", trace_id=uuid4(), comment=name)
        monitor = Monitor.objects.create(workspace=workspace, name=name, pass_mark=0.5)
        monitor.targets.create(kind="traces", sample_percent=100)
        workspace.organization.library_criteria.create(
            name=name, definition=factories.JUDGE | {"name": name}
        )
    Scorecard.objects.filter(name="A").update(workspace=None)
    runs = [factories.make_run(benchmark) for _ in range(2)]
    return {
        "evaluationId": benchmark.id,
        "runId": runs[0].id,
        "datasetId": dataset.id,
        "taskId": dataset.revisions.earliest("id").task_id,
        "monitorId": monitor.id,
    }


def pick(value, name):
    return (value[0] if isinstance(value, list) else value)[name]


def rows_of(reply):
    return reply if isinstance(reply, list) else reply.get("items", [reply])


def blamed(api, path, **query):
    refusal = api.get(path, 400, **query)
    assert all(each["message"] for each in refusal["details"])
    return refusal["error"], [each["path"] for each in refusal["details"]]


@pytest.mark.parametrize("endpoint", ENDPOINTS, ids=str)
def test_an_endpoint_is_as_published(api, ids, owner, workspace, endpoint):
    path = endpoint.path.format(**ids)
    reply = api.get(path)
    assert isinstance(reply, list) == (
        not endpoint.most and (endpoint.order != () or path == "/judges")
    )
    for name in endpoint.beside_rows.split():
        reduce(pick, name.split("."), reply)
    for name in endpoint.fields.split():
        for row in rows_of(reply) or [{}]:
            value = reduce(pick, name.split("."), row)
            assert value is None or not name.endswith(("id", "Id")) or isinstance(value, str)
    if endpoint.order:
        assert [row[endpoint.order[0]] for row in rows_of(reply)] == endpoint.order[1]
    assert all(map(TIME.fullmatch, re.findall(r'"(\d{4}-\d\d-\d\dT.*?)"', json.dumps(reply))))
    assert f"{BASE}{endpoint.path}" in Client().get(f"{BASE}/openapi.json").json()["paths"]

    assert Client(headers={"X-API-Key": api.key}).get(BASE + path).status_code == 200
    keyless = Client().get(BASE + path)
    assert (keyless.status_code, list(keyless.json())) == (401, ["error"])
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        refusal = api.client.generic(method, BASE + path)
        assert (refusal.status_code, refusal["Allow"], *refusal.json()) == (405, "GET", "error")
    assert blamed(api, path, orgId=workspace.organization_id) == ("Invalid request", ["orgId"])
    if not path.startswith("/feedback/"):
        writer = Api(factories.make_key(owner, workspace, ["evals:write"]))
        assert writer.get(path, 403)["code"] == "TASK_CAPABILITY_MISSING"
    for name in re.findall(r"{(\w+)}", endpoint.path)[:1]:
        assert list(api.get(endpoint.path.format(**ids | {name: uuid4()}), 404)) == ["error"]
        assert blamed(api, endpoint.path.format(**ids | {name: "x"})) == ("Invalid request", [name])


@pytest.mark.parametrize("endpoint", PAGED, ids=str)
def test_a_paged_endpoint_keeps_its_limits(api, ids, endpoint):
    path = endpoint.path.format(**ids)
    whole = api.get(path)
    assert whole["nextCursor"] is None
    for size in ("limit", "pageSize"):
        assert len(api.get(path, **{size: 2})["items"]) == 2
        assert (
            api.walk(path, **{size: 1}) == api.walk(path, **{size: endpoint.most}) == whole["items"]
        )
        for wrong in (0, endpoint.most + 1, "few"):
            assert blamed(api, path, **{size: wrong}) == ("Invalid request", [size])
    assert api.get(path, page=1)["items"] == whole["items"]
    assert blamed(api, path, page=2, limit=0)[1] == ["limit", "page"]
    others = [each.path.format(**ids) for each in PAGED if each != endpoint]
    for cursor in ("nonsense", *(api.get(each, limit=1)["nextCursor"] for each in others)):
        refusal = api.get(path, 400, cursor=cursor)
        assert (refusal["code"], refusal["details"][0]["path"]) == ("INVALID_CURSOR", "cursor")


def test_workspace_scope_is_one_json_value(ids, owner, workspace, elsewhere):
    empty = create_workspace(organization=workspace.organization, name="Empty")
    api = Api(factories.make_key(owner, workspace, all_workspaces=True))

    def one(chosen):
        return json.dumps({"kind": "one", "workspaceId": str(chosen.id)})

    for path in (each.path for each in ENDPOINTS if each.is_scoped):
        for scope, count in ((one(workspace), 3), (one(empty), 0), ('{"kind":"all"}', 3)):
            assert len(rows_of(api.get(path, workspaceScope=scope))) == count, path
        api.get(path, 404, workspaceScope=one(elsewhere))
        for wrong in ("", "one", "[]", '{"kind":"one"}', '{"kind":"one","workspaceId":1}'):
            assert blamed(api, path, workspaceScope=wrong) == (
                "Invalid request",
                ["workspaceScope"],
            )


def test_a_list_parameter_is_a_json_array_or_a_repeated_key(api, chats, workspace):
    def agents(**query):
        return [each["agent"] for each in api.walk("/analytics/records", **query)]

    assert agents(agentIds='["a","c"]') == agents(agentIds=["a", "c"]) == ["c", "a"]
    assert agents(workspaceIds=f'["{workspace.id}"]', workspaceTagIds="[]") == ["c", "b", "a"]
    assert agents(workspaceTagIds='["none-has-it"]') == []
    for name in ("agentIds", "workspaceIds", "workspaceTagIds"):
        for wrong in (str(workspace.id), "[1, 2]"):
            assert blamed(api, "/analytics/records", **{name: wrong})[1] == [name]


def test_what_belongs_to_another_run_is_a_400(api, ids, workspace):
    other = factories.make_run(factories.make_benchmark(factories.make_dataset(workspace)))
    theirs = api.get(f"/runs/{other.id}/tasks", limit=1)
    task, tasks = theirs["items"][0], "/runs/{runId}/tasks".format(**ids)
    assert blamed(api, tasks, cellId=task["cellId"])[1] == ["cellId"]
    assert blamed(api, tasks, cursor=theirs["nextCursor"])[1] == ["cursor"]
    assert blamed(api, f"{tasks}/{task['taskId']}")[1] == ["taskId"]
    cell = api.get("/runs/{runId}/status".format(**ids))["cells"][1]["id"]
    assert [each["cellId"] for each in api.walk(tasks, cellId=cell)] == [cell] * 3
    assert api.get(f"{tasks}/{ids['taskId']}", cellId=cell)["cellId"] == cell


def test_an_unrecognized_status_is_served_as_unknown(api, ids):
    Run.objects.update(status="PAUSED")
    assert api.get("/runs/{runId}/status".format(**ids))["status"] == "UNKNOWN"


def test_an_archived_dataset_and_its_tasks_are_never_returned(api, ids, owner):
    archive_dataset(actor=actor_for(owner), dataset=Dataset.objects.get(id=ids["datasetId"]))
    assert [each["name"] for each in api.get("/datasets")] == ["B", "A"]
    assert api.get("/benchmarks/{evaluationId}/datasets".format(**ids)) == []
    for path in ("/datasets/{datasetId}", "/datasets/{datasetId}/items", "/items/{taskId}"):
        api.get(path.format(**ids), 404)


def test_built_in_judges_come_first_and_then_the_newest(api, ids):
    *built_in, c, b, a = api.get("/judges")
    assert {(each["type"], each["orgId"]) for each in built_in} == {("SYSTEM", None)}
    assert [(each["name"], each["type"], each["outputType"]) for each in (c, b, a)] == [
        (name, "USER", "BOOLEAN") for name in "CBA"
    ]


@pytest.mark.parametrize("path", WALKED)
def test_calls_stored_after_page_one_wait_for_the_next_walk(api, send, chats, path):
    send(*chat(trace=4, session="long ago", at=AN_HOUR_AGO - 9000, agent_name="long ago"))
    since = datetime.fromtimestamp(AN_HOUR_AGO - 100, timezone.get_fixed_timezone(120))
    first = api.get(path, limit=1, **{"from": since.isoformat()})
    assert datetime.fromisoformat(first["window"]["from"]) == since
    send(*chat(trace=5, session="new", at=AN_HOUR_AGO, agent_name="new"))
    send(*chat(trace=6, session="long ago", at=AN_HOUR_AGO, agent_name="long ago"))
    send(span(3, usage(), trace=3, parent=1, at=AN_HOUR_AGO))
    rest = api.get(path, cursor=first["nextCursor"])
    assert [each["agent"] for each in first["items"] + rest["items"]] == ["c", "b", "a"]
    for name in ("window", "readSource", "totalCount"):
        assert rest[name] == first[name]
    assert {"new", "long ago"} < {e["agent"] for e in api.walk(path, **{"from": since.isoformat()})}


@pytest.mark.parametrize("path", WALKED)
def test_a_trace_list_keeps_its_limits(api, chats, monkeypatch, path):
    def conditions(count):
        return json.dumps([{"field": "errors", "value": 0}] * count)

    assert api.get(path, filters=conditions(20))["totalCount"] == 3
    assert api.get(path, query="a" * 500)["totalCount"] == 0
    for name, wrong in {"filters": conditions(21), "query": "a" * 501, "from": "soon"}.items():
        assert blamed(api, path, **{name: wrong}) == ("Invalid request", [name])
    assert api.get(path, 400, query="?!")["code"] == "SEARCH_NOT_TOKENIZABLE"
    window = api.get(path, **{"from": "2001-01-01", "to": "8999-12-31"})["window"]
    assert (
        datetime.fromisoformat(window["to"]) - datetime.fromisoformat(window["from"])
    ).days == 90

    assert selectors.MOST_COUNTED == 10_000
    monkeypatch.setattr(selectors, "MOST_COUNTED", 2)
    for page in (api.get(path), api.get(path, limit=1)):
        assert (page["totalCount"], page["totalCountIsCapped"]) == (2, True)

    assert api.get(path, 400, cursor=page["nextCursor"], query="hello")["code"] == "INVALID_CURSOR"
    monkeypatch.setattr(walks, "CURSOR_LIFE", timedelta(0))
    assert api.get(path, 400, cursor=page["nextCursor"])["code"] == "INVALID_CURSOR"


def test_a_key_over_its_rate_is_told_how_long_to_wait(api):
    Deployment.objects.update(personal_key_rate=1)
    # Of four requests, two are in one minute's window whenever it turns.
    refusal = max(
        (api.client.get(f"{BASE}/datasets") for _ in range(4)), key=lambda r: r.status_code
    )
    body = refusal.json()
    assert -(-body.pop("retryAfterMs") // 1000) == int(refusal["Retry-After"]) >= 1
    assert (refusal.status_code, body) == (
        429,
        {"ok": False, "error": "rate_limited", "scope": "principal"},
    )
