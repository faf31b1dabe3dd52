import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.datasets.files.columns import ColumnChoice
from apps.datasets.files.tasks import TaskReader, open_table
from apps.datasets.models import Dataset

CLEAN = 'prompt,expected,topic\n"Café, s\'il vous plaît?",Oui,food\nTwo?,2,sums\n'


def read(content):
    reader = TaskReader(open_table(io.BytesIO(content), ColumnChoice()), ColumnChoice())
    tasks = list(reader)
    reader.refuse_if_bad()
    return tasks


def items(api, dataset):
    return api.walk(f"/datasets/{dataset['id']}/items")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\n\n").encode(),
        CLEAN.replace("prompt,expected", " Question ,Expected Answer").encode(),
        CLEAN.replace(",", ";").replace("é;", "é,").encode(),
        CLEAN.replace(",", ", ").replace("é, ", "é,").encode(),
        f"Exported tasks\n\n{CLEAN}".encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_tasks(content):
    assert read(content) == read(CLEAN.encode())
    assert read(content)[0].prompt == "Café, s'il vous plaît?"


def test_expected_answers_stay_exactly_as_typed():
    typed = ["123456", "007", "1.50", "true", "null"]
    content = "prompt,answer\n" + "".join(f"Q,{each}\n" for each in typed)
    assert [task.golden for task in read(content.encode())] == typed
    assert read(b'{"prompt": "Q", "answer": 1.50}')[0].golden == "1.50"


text = st.text(st.characters(codec="utf-8", exclude_characters="\x00"), min_size=1).filter(
    str.strip
)


@given(st.lists(st.tuples(text, text), min_size=1, max_size=5))
def test_any_text_comes_back_from_csv_and_jsonl(rows):
    table = io.StringIO(newline="")
    csv.writer(table).writerows([("prompt", "expected"), *rows])
    lines = "\n".join(json.dumps({"prompt": p, "expected": e}, ensure_ascii=False) for p, e in rows)
    for content in (table.getvalue(), lines):
        assert [(task.prompt, task.golden) for task in read(content.encode())] == rows


def test_messages_context_and_nested_metadata_are_kept(api):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    row = {"input": messages, "ideal": "Hello", "knowledge": ["a"], "tags": {"deep": [1, None]}}
    (item,) = items(api, api.import_file(json.dumps(row).encode()))
    assert (item["messages"], item["golden"]) == (messages, "Hello")
    assert (item["context"], item["metadata"]) == ({"knowledge": ["a"]}, {"tags": row["tags"]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"prompt,expected\nA,1\n,2\n", "Row 2 (line 3), column “prompt”: The prompt is empty."),
        (b"prompt,expected\nA,1\nB, and C,2\n", "Row 2 (line 3): It has 3 cells"),
        (b'prompt,expected\nA,1\n"B,2\n', "Row 2 (line 3): A quote is opened and never closed."),
        (b'{"prompt": "A"}\n{"prompt": \n', "Row 2: This is not valid JSON"),
        (b"body,label\nA,1\n", "No column has a usual name for the prompt"),
        (b"prompt,expected\n", "no rows"),
        (b" \n", "empty"),
    ],
)
def test_a_malformed_file_names_the_cause_and_imports_nothing(api, content, message):
    assert message in api.import_file(content, 400)["error"]
    assert not Dataset.objects.exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"prompt,answer\nA,1\nB,2\nC,3\n", b"prompt,answer\nB,20\nA,1\nD,4\n"),
        (b"id,prompt\n1,A\n2,B\n3,C\n", b"id,prompt\n2,B again\n1,A\n4,D\n"),
    ],
)
def test_replacing_keeps_the_identity_of_matching_tasks(api, before, after):
    dataset = api.import_file(before)
    api.write(f"/datasets/{dataset['id']}/versions")
    old = [item["id"] for item in items(api, dataset)]
    unchanged = api.import_file(before, datasetId=dataset["id"], replace=True)
    assert not unchanged["hasUnsavedChanges"]
    replaced = api.import_file(after, datasetId=dataset["id"], replace=True)
    assert replaced["unsaved"] == {"added": 1, "changed": 1, "removed": 1, "criteriaChanged": False}
    new = [item["id"] for item in items(api, dataset)]
    assert new[:2] == old[:2]
    assert new[2] not in old
