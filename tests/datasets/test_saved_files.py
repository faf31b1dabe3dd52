"""Files as other programs save them, which are easy to misread without any error."""

import csv
import io
import json

import numpy
import openpyxl
import pytest
from django.core.exceptions import ValidationError

from apps.datasets.content import TaskContent
from tests.datasets.test_importing import items, read, workbook
from tests.support import factories

CHAT = [{"role": "user", "content": "It's 'a' 'b'"}, {"role": "assistant", "content": "SECRET"}]


def as_csv(*rows):
    csv.writer(table := io.StringIO()).writerows(rows)
    return table.getvalue().encode()


def pairs(content, **chosen):
    return [(task.prompt, task.golden) for task in read(content, **chosen)]


def refusal(content):
    with pytest.raises(ValidationError) as raised:
        read(content)
    return " ".join(raised.value.messages)


@pytest.mark.parametrize(
    "passages", [["one", "two"], ["it's", 'a "b"', "array(nan) {} {}", "x\ny" * 40, "", "\\"]]
)
@pytest.mark.parametrize("write", [json.dumps, str, numpy.array])
def test_a_list_keeps_its_passages_apart(passages, write):
    (task,) = read(as_csv(["prompt", "knowledge"], ["Q", write(passages)]))
    assert task.context == {"knowledge": passages}


@pytest.mark.parametrize(
    "cell",
    [
        numpy.array(CHAT),
        f"\n{CHAT}",
        [{"name": None} | each for each in CHAT],
        numpy.array(
            [
                each | {"content": numpy.array([{"text": each["content"]}]), "score": numpy.nan}
                for each in CHAT
            ]
        ),
    ],
)
def test_a_conversations_answer_stays_out_of_the_prompt(cell):
    for content in (as_csv(["messages"], [cell]), json.dumps({"messages": str(cell)}).encode()):
        assert pairs(content) == [(CHAT[0]["content"], "SECRET")]


@pytest.mark.parametrize(
    "cell",
    [str(CHAT)[:-3], str(CHAT).replace("'", "’"), f"[{CHAT[0]}\n ...\n {CHAT[1]}]", "[{role: a}]"],
)
def test_an_unreadable_conversation_is_refused(cell):
    assert "looks like a list of messages" in refusal(as_csv(["prompt"], [cell]))


def test_a_prompt_may_ask_about_a_list():
    prompt = f"{CHAT} Who spoke last?"
    assert pairs(as_csv(["prompt"], [prompt])) == [(prompt, None)]


ROWS = [{"question": "a", "answer": "x"}, {"question": "b", "answer": "y"}]


@pytest.mark.parametrize(
    "whole",
    [
        {"questions": ROWS},
        {"authors": [{"name": "A"}], "data": ROWS},
        {"prompt": {"0": "a", "1": "b"}, "answer": {"0": "x", "1": "y"}},
        {"schema": {"fields": []}, "data": ROWS},
        {"question": ["a", "b"], "ground_truth": ["x", "y"], "version": 2},
        {"text": ["a", "b"], "target": ["x", "y"]},
        {"columns": ["prompt", "answer"], "index": [0, 1], "data": [["a", "x"], ["b", "y"]]},
        {"0": ROWS[0], "1": ROWS[1]},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_table_in_one_json_object_gives_its_rows(whole, indent):
    assert pairs(json.dumps(whole, indent=indent).encode()) == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize(
    ("whole", "message"),
    [
        ({"question": ["a", "b"], "answer": ["x"]}, "lists 2 values but “answer” lists 1"),
        ({"input": {"a": "b"}, "expected": {"a": "c"}}, "could be one task, or columns"),
        ({"train": ROWS, "test": ROWS}, "Several lists could hold the tasks"),
        ({"questions": [ROWS[0], "b"]}, "Row 2: Expected an object"),
    ],
)
def test_an_unclear_json_object_is_refused(whole, message):
    assert message in refusal(json.dumps(whole).encode())


def test_a_row_in_an_array_is_one_task():
    assert pairs(b'[{"input": {"a": 1}, "expected": {"a": 2}}]') == [('{"a": 1}', '{"a": 2}')]


def test_replacing_keeps_the_tasks_of_skipped_rows(api):
    dataset = api.import_file(b"prompt,answer\nA,1\nB,2\n")
    content = b"prompt,answer\nA,10\nB,2,000\n"
    done = api.import_file(content, datasetId=dataset["id"], replace=True, skipBadRows=True)
    assert [item["golden"] for item in items(api, dataset)] == ["10", "2"]
    assert done["imported"]["notes"][0].startswith("Kept 1 task that no imported row matches")


def test_replacing_counts_what_it_removes_and_overwrites(api):
    dataset = api.import_file(b"prompt,answer\nA,1\nB,2\n")
    api.write(f"/datasets/{dataset['id']}/versions")
    api.import_file(b"prompt,answer\nC,3\nD,4\n", datasetId=dataset["id"])
    done = api.import_file(b"prompt,answer\nA,1\nD,40\n", datasetId=dataset["id"], replace=True)
    assert done["imported"]["notes"] == [
        "Removed 2 tasks that no imported row matches, 1 of them with unsaved changes.",
        "Overwrote unsaved changes to 1 task.",
    ]


@pytest.mark.parametrize(
    ("prompt", "encoding", "name"),
    [
        ("Où est la crème?", "cp1252", "Windows-1252"),
        ("Как вернуть товар в магазин?", "cp1251", "Windows-1251"),
        ("Jak zwrócić książkę do księgarni?", "cp1250", "Windows-1250"),
        ("返品はできますか。はい、三十日以内なら返品できます。送料は無料です。", "cp932", "CP932"),
    ],
)
def test_an_older_encoding_is_read_and_named(api, prompt, encoding, name):
    dataset = api.import_file(f"prompt,expected\n{prompt},2\n".encode(encoding))
    assert items(api, dataset)[0]["prompt"] == prompt
    assert f"read as {name}" in dataset["imported"]["notes"][0]


def test_a_weak_guess_at_the_encoding_is_refused():
    content = b"prompt,answer\n" + "Café,é\n".encode() * 50 + b"It\x92s,x\n"
    assert "not UTF-8 throughout" in refusal(content)


def test_a_percent_sign_that_is_only_shown_does_not_multiply():
    rows = [["prompt", "answer"], ["Q", 5], ["Q", 15], ["Q", 0.5]]
    content = workbook({"A": rows}, ['0"%"', r"0\%", '0%" off"'])
    assert [task.golden for task in read(content)] == ["5%", "15%", "50% off"]


def test_a_merged_cell_belongs_to_each_of_its_rows():
    book = openpyxl.Workbook()
    for row in (["prompt", "answer"], ["a", "x"], ["b"], [], ["c"]):
        book.active.append(row)
    book.active.merge_cells("B2:B4")
    book.save(saved := io.BytesIO())
    assert pairs(saved.getvalue()) == [("a", "x"), ("b", "x"), ("c", None)]


def test_an_error_in_a_metadata_cell_is_kept_as_text():
    rows = [["prompt", "rate", "sum"], ["Q", "#DIV/0!", "=1+1"], [None, "#DIV/0!"]]
    (task,) = read(workbook({"A": rows}))
    assert task.metadata == {"rate": "#DIV/0!", "sum": "=1+1"}


@pytest.mark.parametrize(
    "content",
    [
        b"Question;Answer;Price (EUR, net)\na;b;1,50\n",
        b"Question\tAnswer\tCity, region, country, zone\na\tb\tc\n",
        b"Question,Answer,Yes|no;maybe\na,b,c\n",
        b"Task,Refund eval\nQuestion,Answer\na,b\n",
        b"Prompt,Version 2\nAuthor,Kim\nQuestion,Answer\na,b\n",
    ],
)
def test_the_header_and_its_separator_are_found(content):
    assert pairs(content) == [("a", "b")]


def test_a_row_that_says_a_columns_name_is_still_a_row():
    assert pairs(b"prompt,answer\nquestion,output\n") == [("question", "output")]
    assert pairs(b"text,answer\nquestion,b\n") == [("question", "b")]


def promptfoo(template, variables, more=""):
    return f"prompts: ['{template}']\ntests:\n  - vars: {variables}\n{more}".encode()


@pytest.mark.parametrize(
    ("content", "prompts"),
    [
        (promptfoo("{{w}}{{n}}", "{w: [a, b], n: [1, 2]}"), ["a1", "a2", "b1", "b2"]),
        (promptfoo("{{w[1]}}", "{w: [a, b]}", "    options: {disableVarExpansion: true}"), ["b"]),
        (promptfoo("{{ x | upper }} {{u.name}}", "{x: a, u: {name: '{{b}}'}}"), ["A {{b}}"]),
    ],
)
def test_promptfoos_templates_are_filled(content, prompts):
    assert [task.prompt for task in read(content)] == prompts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (promptfoo("Sum {{doc}}", "{doc: 'file://a.txt'}"), "column “doc”: Its value is kept in"),
        (b"doc,__expected\nfile://a.txt,b\n", "column “doc”: Its value is kept in file://a.txt"),
        (promptfoo("{{x | reverse}}", "{x: a}"), "{{x | reverse}} cannot be filled in"),
        (promptfoo("{{y}}", "{x: a}"), "{{y}} cannot be filled in"),
        (promptfoo("{% if x %}a{% endif %}", "{x: a}"), "{% if x %} cannot be filled in"),
    ],
)
def test_what_promptfoo_would_fill_in_is_never_sent_unfilled(content, message):
    assert message in refusal(content)


def test_a_csv_export_shows_metadata_of_any_type_and_takes_edits(api, workspace):
    task = TaskContent("Q", metadata={"level": 0, "hard": False, "rate": 1.5, "tags": ["a"]})
    dataset = factories.make_dataset(workspace, [task])
    content = api.client.get(f"/api/v1/evals/datasets/{dataset.id}/export?format=csv").getvalue()
    (row,) = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert [row[key] for key in task.metadata] == ["0", "false", "1.5", '["a"]']
    row |= {"level": "3", "hard": "TRUE", "rate": ""}
    assert read(as_csv(row, row.values()))[0].metadata == {"level": 3, "hard": True, "tags": ["a"]}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("around", ["{}", "```yaml\n{}```\n"])
def test_yaml_reads_alike_with_any_line_end_or_a_fence(around, line_end):
    tests = "tests:\n  - vars:\n      question: |-\n        ```\n        1 + 1\n        ```\n"
    saved = around.format(tests).replace("\n", line_end)
    assert pairs(saved.encode()) == [("```\n1 + 1\n```", None)]
