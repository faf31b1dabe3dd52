import csv
import io
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from apps.accounts.models import AuditEntry
from apps.datasets.content import TaskContent
from apps.runs.formats import pull_request
from tests.support.factories import finish, make_benchmark, make_dataset, make_run, sums
from tests.support.model_server import Reply, add_up

AWKWARD = '=1 ]]> <b a="1">&amp; \x1b[31m \uffff | `x` @everyone #12 [a](http://a.example)\n# 😀'


@pytest.fixture
def export(transactional_db, workspace, api, models):
    models["new"] = lambda r: (
        Reply("No", 400) if "is 0 " in r.prompt else AWKWARD if "<b" in r.prompt else add_up(r)
    )
    tasks = [*sums(2), TaskContent(AWKWARD, "45", metadata={"mustPass": "yes"})]
    benchmark = make_benchmark(make_dataset(workspace, tasks), "right", "new", threshold=30)
    run = finish(make_run(benchmark, runs_per_task=2))
    url = f"/api/v1/evals/runs/{run.id}/export"
    return lambda format: api.client.get(url, {"format": format}).getvalue().decode("utf-8-sig")


def test_junit_is_valid_whatever_the_text_holds(export):
    root = ElementTree.fromstring(export("junit"))
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    for suite in root:
        assert all(int(suite.get(name)) == len(suite.findall(tag)) for name, tag in counts.items())
    assert [root.get(name) for name in counts] == ["15", "3", "2"]
    names = [(case.get("classname"), case.get("name")) for case in root.iter("testcase")]
    assert len(set(names)) == 15
    missed = root.find("testsuite[@name='Release gate']/testcase[failure]")
    assert (missed.get("name"), "]]> <b" in missed[0].text) == ("Must-pass tasks: openai:new", True)


def test_csv_and_jsonl_hold_every_attempt(export):
    rows = list(csv.DictReader(io.StringIO(export("csv"))))
    lines = [json.loads(line) for line in export("jsonl").split("\n")[:-1]]
    assert [row["outcome"] for row in rows] == [line["outcome"] for line in lines]
    assert (len(rows), rows[-1]["answer"], lines[-1]["answer"]) == (12, f"'{AWKWARD}", AWKWARD)
    assert AuditEntry.objects.filter(action="run.exported").count() == 2


def test_markdown_gives_the_gate_and_keeps_to_its_limit(export, monkeypatch):
    text = export("markdown")
    assert text.startswith("### ❌ Gate missed: Comparison, run 1")
    html = MarkdownIt("js-default", {"html": True}).render(text)
    assert (html.count("<table>"), html.count("<a "), "<b " in html) == (2, 2, False)
    assert ("@everyone" in html, "#12" in html, "http://a." in html) == (False, False, False)
    monkeypatch.setattr(pull_request, "MOST_BYTES", 500)
    assert len(export("markdown").encode()) < 600


@given(st.text("\\`*_[]()<>&|~$#@!:-= \nab1;", min_size=1))
def test_any_text_stays_text_in_a_table(given):
    table = f"| a | b |\n|---|---|\n| x{pull_request.text(given)}x | y |"
    cells = [t for t in MarkdownIt("js-default", {"html": True}).parse(table) if t.children]
    assert [each.type for cell in cells for each in cell.children] == ["text"] * 4
    assert cells[2].children[0].content.replace("\u200b", "") == f"x{' '.join(given.split())}x"
