import pytest

from apps.datasets.models import Dataset
from tests.support.factories import make_dataset, sums


def test_a_repeated_idempotency_key_creates_once(api):
    headers = {"Idempotency-Key": "once"}
    first, second = (api.write("/datasets", {"name": "A"}, headers=headers) for _ in range(2))
    assert first == second
    assert Dataset.objects.count() == 1
    reused = api.write("/datasets", {"name": "B"}, 409, headers=headers)
    assert reused["code"] == "idempotency_key_reused"


def test_a_misspelt_field_is_named(api):
    refusal = api.write("/datasets", {"name": "A", "descripton": "x"}, 400)
    assert [each["path"] for each in refusal["details"]] == ["descripton"]


def test_text_that_postgresql_cannot_hold_is_replaced(api):
    assert api.write("/datasets", {"name": "a\x00b\ud800"})["name"] == "a\ufffdb\ufffd"


def test_paging_meets_each_row_once(api, workspace):
    dataset = make_dataset(workspace, sums(7))
    items = api.walk(f"/datasets/{dataset.id}/items", limit=2)
    assert [item["golden"] for item in items] == list("1234567")


@pytest.mark.parametrize("cursor", ["x", "W10", "bnVsbA", "WyJhIiwgMV0", "\x00"])
def test_a_malformed_cursor_is_a_400(api, workspace, cursor):
    refusal = api.get(f"/datasets/{make_dataset(workspace).id}/items", 400, cursor=cursor)
    assert refusal["code"] == "INVALID_CURSOR"


def test_an_id_from_another_workspace_in_a_body_is_like_an_unknown_one(api, elsewhere, models):
    theirs, unknown = str(make_dataset(elsewhere).id), "0" * 32
    body = {"name": "Mine", "models": ["openai:right"]}
    refusals = [
        api.write("/benchmarks", body | {"datasetIds": [id]}, 404) for id in (theirs, unknown)
    ]
    assert refusals[0] == refusals[1]
    api.import_file(b"prompt\nHi", 404, datasetId=theirs)
    api.write("/datasets", {"name": "A", "workspaceId": str(elsewhere.id)}, 404)
