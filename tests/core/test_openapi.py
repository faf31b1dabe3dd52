import json
import re

import pytest
from openapi_spec_validator import OpenAPIV30SpecValidator

from evals_site.openapi import documents
from tests.support.factories import make_dataset

ADDRESSES = {
    "evals": "/api/v1/evals",
    "manage": "/api/v1/manage",
    "feedback": "/api/v1/feedback",
    "agents": "/v1",
}


def operations(name):
    return [each for path in documents()[name]["paths"].values() for each in path.values()]


@pytest.mark.parametrize("name", ADDRESSES)
def test_a_document_is_valid_and_needs_no_key_or_database(client, name):
    document = client.get(f"{ADDRESSES[name]}/openapi.json").json()
    assert document == documents()[name]
    assert document["openapi"] == "3.0.3"
    OpenAPIV30SpecValidator(document).validate()
    assert document["security"] == [{"bearer": []}, {"apiKey": []}]


@pytest.mark.parametrize("name", ADDRESSES)
def test_no_two_classes_share_a_name(name):
    """Pydantic would put their modules' names before them, and so rename both."""
    assert [each for each in documents()[name]["components"]["schemas"] if not each.isalnum()] == []


@pytest.mark.parametrize("name", ADDRESSES)
def test_an_operation_is_named_by_a_verb_and_what_it_acts_on(name):
    names = [each["operationId"] for each in operations(name)]
    assert [each for each in names if not re.fullmatch(r"[a-z]+([A-Z][a-z]+)+", each)] == []
    assert len(set(names)) == len(names)


def test_a_name_means_one_shape_among_reads_and_writes():
    reads, writes = (documents()[name]["components"]["schemas"] for name in ("evals", "manage"))
    assert [name for name in reads.keys() & writes.keys() if reads[name] != writes[name]] == []
    assert writes["DatasetIn"]["required"] == ["name"]
    assert "weight" in set(writes["LlmJudge"]["required"]) - set(
        writes["LlmJudgeInput"]["required"]
    )


def test_a_reply_always_has_its_nullable_fields():
    for name, schema in documents()["evals"]["components"]["schemas"].items():
        nullable = {key for key, each in schema.get("properties", {}).items() if "nullable" in each}
        assert nullable <= set(schema.get("required", ())), name


def test_every_create_but_an_upload_takes_an_idempotency_key():
    creates = [
        each for each in operations("manage") + operations("feedback") if "201" in each["responses"]
    ]
    without = [e for e in creates if "Idempotency-Key" not in json.dumps(e["parameters"])]
    assert [each["operationId"] for each in without] == ["uploadFile"]


def test_a_patch_shows_no_default_for_a_client_to_send():
    change = documents()["manage"]["components"]["schemas"]["WorkflowChange"]
    assert [name for name, each in change["properties"].items() if "default" in each] == []


def test_a_create_answers_as_a_later_read_does(api):
    made = api.write("/datasets", {"name": "A"})
    assert made == api.get(f"/datasets/{made['id']}")


@pytest.mark.parametrize("format", ["csv", "jsonl", "zip"])
def test_a_download_has_a_type_that_the_document_gives(api, workspace, format):
    path = "/api/v1/evals/datasets/{datasetId}/export"
    reply = api.client.get(path.format(datasetId=make_dataset(workspace).id), {"format": format})
    given = documents()["evals"]["paths"][path]["get"]["responses"]["200"]["content"]
    assert reply["Content-Type"].partition(";")[0] in given


@pytest.mark.parametrize(
    ("path", "status", "name"),
    [
        ("/api/v1/manage/datasets", 405, "error"),
        ("/api/v1/feedback", 405, "error"),
        ("/api/v1/evals/nothing", 404, "error"),
        ("/v1/agents/x", 405, "detail"),
        ("/v1/agents/x/nothing", 404, "detail"),
    ],
)
def test_a_request_that_reaches_no_endpoint_is_refused_in_json(client, path, status, name):
    reply = client.get(path)
    assert (reply.status_code, list(reply.json())) == (status, [name])


@pytest.mark.parametrize("value", ["1e999", "NaN", "[" * 300 + "]" * 300, "[" * 9000, "{"], ids=len)
def test_json_that_cannot_be_stored_is_a_400(api, workspace, value):
    path = f"/api/v1/manage/datasets/{make_dataset(workspace).id}/items"
    body = f'{{"prompt": "Hi", "metadata": {{"a": {value}}}}}'
    reply = api.client.post(path, body, "application/json")
    assert (reply.status_code, reply.json()["details"]) == (400, [])
