"""What keeps a huge dataset quick, shown on small ones."""

import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.datasets import drafts, selectors
from apps.datasets.content import TaskContent
from apps.traces.models import Session
from tests.datasets.test_editing import edit, unsaved, url
from tests.support.factories import make_dataset
from tests.support.otlp import AN_HOUR_AGO, chat


@pytest.fixture
def large(workspace, monkeypatch):
    """Unsaved, of 300 tasks, where a request reads 40."""
    monkeypatch.setattr(selectors, "READ_AT_ONCE", 40)
    dataset = make_dataset(workspace, [TaskContent("Task 0", metadata={"kind": "rare"})])
    kinds = {n: "rare" if n in (39, 40, 299) else ("odd", "even")[n % 2 - 1] for n in range(1, 300)}
    drafts.append(
        dataset, [TaskContent(f"Task {n}", metadata={"kind": kind}) for n, kind in kinds.items()]
    )
    return dataset


def searched(pages, address):
    """The tasks that a browser ends up showing, and the link to the next page."""
    whole = text = pages.get(address).text
    while further := re.search(r'id="rest" hx-get="([^"]+)"', text):
        assert 'rel="next"' not in text
        whole += (text := pages.get(html.unescape(further[1]), headers={"HX-Target": "rest"}).text)
    link = re.search(r'rel="next" href="([^"]+)"', whole)
    shown = [int(number) for number in re.findall(r">Task (\d+)<", whole)]
    assert ("task matches" in whole) == (not shown)
    return shown, link and address.partition("?")[0] + html.unescape(link[1])


def test_a_search_reads_a_part_at_a_time_and_misses_nothing(large, api, pages, workspace):
    path, page = f"/datasets/{large.id}/items", url("detail", workspace, large.id)
    assert [each["prompt"] for each in api.get(path, query="rare")["items"]] == [
        "Task 0",
        "Task 39",
    ]
    for limit in (1, 50):
        found = api.walk(path, query="rare", limit=limit)
        assert [each["prompt"] for each in found] == [f"Task {n}" for n in (0, 39, 40, 299)]
    assert searched(pages, f"{page}?q=rare") == ([0, 39, 40, 299], None)
    assert searched(pages, f"{page}?q=absent") == ([], None)
    even = [n for n in range(2, 300, 2) if n != 40]
    first, link = searched(pages, f"{page}?m=kind=even")
    assert (first, searched(pages, link)[0]) == (even[:50], even[50:100])


def test_a_menu_of_values_says_when_it_is_of_a_sample(large, pages, workspace):
    menu = url("detail", workspace, large.id) + "?values_of=kind"
    assert all(words in pages.get(menu).text for words in ("In a sample of", "odd", "even"))
    assert "sample" not in pages.get(f"{menu}&version=1").text


def test_pages_and_saving_count_no_tasks(large, api, pages, workspace):
    with CaptureQueriesContext(connection) as queries:
        for name in ("detail", "versions", "review"):
            assert "299 added" in pages.get(url(name, workspace, large.id)).text
        assert api.write(f"/datasets/{large.id}/versions")["taskCount"] == 300
        assert api.get(f"/datasets/{large.id}")["taskCount"] == 300
        assert api.get(f"/datasets/{large.id}/diff", to=2)["added"] == 299
        assert api.get(f"/datasets/{large.id}/diff", **{"from": 0})["added"] == 300
    assert not [q for q in queries if "COUNT(" in q["sql"] and drafts.REVISIONS in q["sql"]]


def test_counts_stay_right_through_edits_of_many_tasks_and_of_one(
    large, pages, workspace, monkeypatch
):
    monkeypatch.setattr(drafts, "MOST_COUNTED_APART", 2)
    monkeypatch.setattr(drafts, "WORTH_ANALYZING", 2)
    bulk = url("bulk_edit", workspace, large.id)
    pages.post(url("save", workspace, large.id))
    pages.post(f"{bulk}?m=kind=odd", {"action": "set", "key": "kind", "value": "other"})
    pages.post(f"{bulk}?m=kind=rare", {"action": "remove"})
    assert unsaved(large) == "148 changed, 4 removed"
    edit(pages, workspace, selectors.draft_tasks(large).get(prompt="Task 2"), golden="New")
    pages.post(f"{bulk}?m=kind=other", {"action": "set", "key": "kind", "value": "odd"})
    assert unsaved(large) == "1 changed, 4 removed"


def test_copying_more_turns_takes_no_more_queries(api, send, workspace):
    counts = []
    for name, traces in (("few", (1, 2)), ("many", range(3, 12))):
        for trace in traces:
            send(*chat(trace=trace, session=name, at=AN_HOUR_AGO + trace))
        body = {"sessionIds": [str(Session.objects.get(external_id=name).id)], "everyTurn": True}
        path = f"/datasets/{make_dataset(workspace).id}/items/from-traces"
        api.get("/datasets")  # A key's first use is recorded.
        with CaptureQueriesContext(connection) as queries:
            assert api.write(path, body)["added"] == len(traces)
        counts.append(len(queries))
    assert counts[0] == counts[1]
