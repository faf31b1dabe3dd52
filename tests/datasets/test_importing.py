import csv
import gzip
import io
import json
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from uuid import uuid4

import openpyxl
import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from apps.core import operations
from apps.datasets.files.columns import ColumnChoice
from apps.datasets.files.opening import open_file
from apps.datasets.files.tasks import TaskReader
from apps.datasets.models import Dataset
from tests.support.factories import finish_operations
from tests.support.public_data import public_file

CLEAN = 'prompt,expected,topic\n"Café, s\'il vous plaît?",Oui,food\nTwo?,2,sums\n'
ROWS = list(csv.reader(io.StringIO(CLEAN)))
RECORDS = list(csv.DictReader(io.StringIO(CLEAN)))
LINES = "".join(json.dumps(each) + "\n" for each in RECORDS)


def workbook(sheets, formats=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for row, number_format in enumerate(formats, 2):
        sheet.cell(row, 2).number_format = number_format
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def read(content, **chosen):
    choice = ColumnChoice(**chosen)
    with open_file(io.BytesIO(content), choice) as opened:
        reader = TaskReader(opened, choice, uuid4())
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
        f"Questions,,\n{CLEAN},,\n".encode(),
        f"```csv\n{CLEAN}```\n".encode(),
        f"sep=,\n{CLEAN}".encode(),
        "\n".join(map("\t".join, ROWS)).encode("utf-16"),
        gzip.compress(CLEAN.encode("utf-8-sig")),
        zipped({"Tasks/tasks.csv": CLEAN, "__MACOSX/Tasks/._tasks.csv": "x"}),
        LINES.encode("utf-8-sig"),
        f"```json\n// Tasks\n{LINES}```".encode(),
        json.dumps(RECORDS).encode("utf-16"),
        json.dumps(RECORDS, indent=2).encode(),
        json.dumps({"data": RECORDS}, indent=2).encode(),
        "".join(json.dumps(each, indent=1) for each in RECORDS).encode(),
        workbook({"Notes": [["About this file"]], "Tasks": [["Title"], [], *ROWS, [None]]}),
        gzip.compress(workbook({"Tasks": ROWS})),
    ],
    ids=lambda _: "file",  # A workbook holds the time, so its bytes differ between processes.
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
        (b'[{"prompt": "A"},\n{"prompt": B}]', "Row 2: This is not valid JSON"),
        (b'[{"prompt": "A"},', "no closing ]"),
        (b'{"prompt": ' + b"[" * 100 + b"]" * 100 + b"}", "nested over the limit"),
        (b"prompt,knowledge\nA,['it's']\n", "column “knowledge”: It looks like a list"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old or password-protected"),
        (workbook({"A": ROWS, "B": ROWS}), "Several sheets hold tasks"),
        (workbook({"A": [["prompt", "answer"], ["Q", "=1+1"]]}), "B2 is a formula with no saved"),
        (workbook({"A": [["prompt", "answer"], ["Q", "#N/A"]]}), "B2 holds the error #N/A"),
        (zipped({"manifest.csv": "prompt,input_files\nA,../b.txt"}), "has no file “../b.txt”"),
        (b"kind,label\nA,1\n", "No column has a usual name for the prompt"),
        (b"prompt,expected\n", "no rows"),
        (b" \n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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


def test_a_workbooks_cells_read_as_they_were_typed():
    cells = [
        (7, "000", "007"),
        (1.5, "0.00", "1.50"),
        (1.234, "0.0", "1.234"),
        (0.1 + 0.2, "General", "0.3"),
        (123456, "General", "123456"),
        (0.15, "0%", "15%"),
        (-1200, '"$"#,##0.00', "-$1,200.00"),
        (date(2026, 3, 4), "dd/mm/yyyy", "2026-03-04"),
        ("a_x000D_\nb", "@", "a\r\nb"),
    ]
    rows = [["prompt", "answer"], *(["Q", value] for value, _, _ in cells)]
    content = workbook({"A": ROWS, "B": rows}, [each[1] for each in cells])
    assert [task.golden for task in read(content, sheet="b")] == [each[2] for each in cells]


@given(st.lists(st.dictionaries(st.sampled_from("ab"), text), min_size=1), st.integers(0, 3))
def test_a_json_array_reads_like_its_lines(records, indent):
    records = [each | {"prompt": "Q" * 30_000} for each in records]
    lines = "\n".join(map(json.dumps, records))
    assert read(json.dumps(records, indent=indent or None).encode()) == read(lines.encode())


@pytest.mark.parametrize("as_array", [False, True])
def test_memory_does_not_grow_with_the_file(as_array):
    rows = [json.dumps({"prompt": f"{n} {'x' * 2000}"}) for n in range(20_000)]
    content = gzip.compress((f"[{','.join(rows)}]" if as_array else "\n".join(rows)).encode(), 1)
    read(CLEAN.encode())
    tracemalloc.start()
    with open_file(io.BytesIO(content), ColumnChoice()) as opened:
        assert sum(1 for _ in TaskReader(opened, ColumnChoice(), uuid4())) == 20_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000, "half the file's size"


def test_a_file_that_unpacks_past_the_limit_is_refused(api, monkeypatch):
    monkeypatch.setattr("apps.datasets.files.opening.LARGEST_UPLOAD", 1000)
    for content in (gzip.compress(b"prompt\n" * 999), zipped({"a.csv": "prompt\n" * 999})):
        assert "over the limit" in api.import_file(content, 400)["error"]


def test_bad_rows_can_be_skipped_and_duplicates_are_named(api):
    imported = api.import_file(b"prompt,answer\nA,1\n,2\nB,3\nA,4\n", skipBadRows=True)["imported"]
    assert (imported["rows"], imported["skippedRows"]) == (3, 1)
    assert "row 4 repeats row 1" in imported["notes"][0]
    assert imported["notes"][1].startswith("Skipped: Row 2")
    assert "never closed" in api.import_file(b'prompt\nA\n"B\nC\n', 400, skipBadRows=True)["error"]


def test_marked_columns_are_inputs(api):
    content = b"prompt,Tone,guideline,topic\nHi,warm,Be brief.,a\n"
    (item,) = items(api, api.import_file(content, inputColumns=["tone"]))
    assert (item["context"], item["metadata"]) == (
        {"Tone": "warm", "guideline": "Be brief."},
        {"topic": "a"},
    )


@pytest.mark.parametrize(
    ("name", "chosen", "rows", "golden"),
    [
        ("peers/openai-evals/samples.v0.jsonl", {}, 250, "ideal"),
        ("peers/promptfoo/simple-test.tests.csv", {}, 3, None),
        ("peers/promptfoo/self-grading.tests.csv", {}, 10, None),
        ("peers/ragas/support_triage.csv", {"goldenColumn": "priority"}, 20, "priority"),
        ("peers/ragas/discount_benchmark.csv", {"promptColumn": "customer_profile"}, 10, None),
        ("peers/deepeval/goldens.csv", {}, 15, "expected_output"),
        ("peers/deepeval/goldens.json", {}, 15, "expected_output"),
        ("peers/deepeval/convo_goldens.csv", {}, 15, "expected_outcome"),
        ("humaneval/HumanEval.jsonl.gz", {}, 164, None),
        ("banking77/test.csv", {}, 3080, None),
        ("contextual/eval_results_python.csv", {}, 12, "reference"),
    ],
)
def test_files_that_other_tools_write_import(api, name, chosen, rows, golden):
    imported = api.import_file(public_file(name).read_bytes(), **chosen)["imported"]
    assert (imported["rows"], imported["goldenColumn"]) == (rows, golden)


PROMPTFOO = rb"""
prompts: ["Say {{word}} in {{language}}"]
defaultTest:
  assert: [{type: not-icontains, value: sorry}]
tests:
  - vars: {word: "007", language: no}
    assert:
      - {type: equals, value: 007}
      - {type: contains-all, value: ["0", "7"], weight: 2}
      - {type: llm-rubric, value: "It is in {{language}}"}
      - {type: javascript, value: output.length < 9}
"""


def test_promptfoos_vars_become_inputs_and_its_assertions_criteria(api):
    dataset = api.import_file(PROMPTFOO)
    (item,) = items(api, dataset)
    assert (item["prompt"], item["golden"]) == ("Say 007 in no", "007")
    assert item["context"] == {"word": "007", "language": "no"}
    assert [each.get("match") or each["instructions"] for each in item["criteria"]] == [
        *("not_contains", "equals", "regex", "It is in no")
    ]
    assert dataset["imported"]["notes"] == [
        "Row 1: no criterion here equals the assertion javascript. It was left out."
    ]
    first, second = read(b"body,__expected1,__expected2\nA,Note: yes,\nB,icontains: b,is-json\n")
    assert (first.golden, first.context, second.criteria[0]["text"]) == (
        "Note: yes",
        {"body": "A"},
        "b",
    )


def test_a_zips_files_are_attached_and_stored_once(api, workspace, settings):
    manifest = "prompt,Input files,expected_file\nA,in/a.csv; IN\\b.html,out.csv\nB,in/a.csv,\n"
    files = {"in/a.csv": "1", "in/b.html": "<script>", "out.csv": "1", "manifest.csv": manifest}
    first, second = items(api, api.import_file(zipped({f"Job/{n}": c for n, c in files.items()})))
    assert [file["name"] for file in first["inputFiles"] + first["expectedFiles"]] == [
        "a.csv",
        "b.html",
        "out.csv",
    ]
    assert second["inputFiles"] == first["inputFiles"][:1]
    assert len(list(settings.MEDIA_ROOT.glob(f"content/{workspace.id.hex}/*/*"))) == 2
    reply = api.client.get(f"/api/v1/evals/files/{first['inputFiles'][1]['id']}")
    assert (reply.getvalue(), reply["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert reply["Content-Disposition"].startswith("attachment")


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_long_import_reports_progress_and_stops_cleanly(api, monkeypatch, is_stopped):
    monkeypatch.setattr("apps.datasets.importing.REPORT_EVERY", 1)
    started = api.write(
        "/datasets/imports", {"uploadId": api.upload(CLEAN.encode()), "name": "Long"}
    )
    report = operations.report

    def report_then_stop(work, progress):
        report(work, progress)
        if is_stopped and progress.done:
            with ThreadPoolExecutor(1) as other:
                other.submit(lambda: (operations.stop_operation(work), connection.close())).result()

    monkeypatch.setattr(operations, "report", report_then_stop)
    finish_operations()
    ended = api.get(f"/operations/{started['id']}")
    assert (ended["status"], ended["done"]) == (
        ("STOPPED", 95) if is_stopped else ("COMPLETED", 100)
    )
    assert Dataset.objects.count() == (not is_stopped)
