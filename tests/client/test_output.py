import json
import os
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from evals_site.client import output
from evals_site.client.command import ClientError
from evals_site.client.connection import Server
from evals_site.client.main import run

VALUES = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(st.lists(VALUES, max_size=3))
def test_rows_that_arrive_one_by_one_print_as_a_list_would(capsys, rows):
    for lazy, plain in (
        (iter(rows), rows),
        ({"items": iter(rows), "total": rows.__len__}, {"items": rows, "total": len(rows)}),
    ):
        output.print_json(lazy)
        assert capsys.readouterr().out == json.dumps(plain, indent=2, ensure_ascii=False) + "\n"


def list_tasks(monkeypatch, pages):
    monkeypatch.setattr(Server, "get", lambda *_, **__: next(pages))
    return run(["evals", "datasets", "items", "list", "--dataset", "0" * 32])


def test_a_long_list_is_not_held_in_memory(monkeypatch):
    pages = ({"items": ["x" * 10**6 + str(n)], "nextCursor": n or None} for n in range(60, -1, -1))
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        monkeypatch.setattr("sys.stdout", nowhere)
        tracemalloc.start()
        code, (_, peak) = list_tasks(monkeypatch, pages), tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert (code, peak < 30 * 10**6) == (0, True)


def test_a_list_that_fails_midway_prints_nothing(monkeypatch, capsys):
    def pages():
        yield {"items": [1], "nextCursor": "next"}
        raise ClientError("Down")

    assert (list_tasks(monkeypatch, pages()), *capsys.readouterr()) == (2, "", "Down\n")


def test_a_refusal_sends_no_escape_codes_to_the_terminal(monkeypatch, capsys):
    def refuse(*_, **__):
        raise ClientError("No \x1b[2Jmodel.\n  name: \x07wrong")

    monkeypatch.setattr(Server, "get", refuse)
    assert run(["evals", "models", "list"]) == 2
    assert capsys.readouterr().err == "No  [2Jmodel.\n  name:  wrong\n"
