import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.datasets.content import TaskContent
from tests.support import factories
from tests.support.factories import NUMBER, evaluate, make_dataset, sums
from tests.support.model_server import add_up

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("models")]


def url(name, workspace, *ids):
    return reverse(name, args=[workspace.slug, *ids])


@pytest.mark.parametrize(
    ("query", "tasks"),
    [
        ({"show": "regressed"}, [2]),
        ({"show": "improved"}, [1]),
        ({"show": "failed"}, [1, 2]),
        ({"show": "error"}, []),
        ({"criterion": "Right number", "focus": 0}, [1]),
        ({"q": "3 +"}, [3, 4]),
    ],
)
def test_the_task_matrix_filters(pages, workspace, models, query, tasks):
    models["old"] = lambda request: add_up(request, add_up(request) == "1")
    models["new"] = lambda request: add_up(request, add_up(request) == "2")
    run = evaluate(make_dataset(workspace, sums(4), [NUMBER]), "old", "new")
    page = pages.get(url("runs:detail", workspace, run.id), query).text
    assert list(map(int, re.findall(r'id="task-(\d+)"', page))) == tasks


@pytest.mark.parametrize("view", ["", "raw", "diff"])
def test_prompts_and_answers_stay_text(pages, workspace, models, view):
    hostile = "<img src=x onerror=alert(1)>"
    models["echo"] = hostile
    run = evaluate(
        make_dataset(workspace, [TaskContent(hostile, hostile)], name=hostile), "right", "echo"
    )
    for address in (url("runs:task", workspace, run.id, 1), url("runs:detail", workspace, run.id)):
        page = pages.get(address, {"view": view}).text
        assert "&lt;img" in page
        assert "<img" not in page


def test_more_rows_take_no_more_queries(pages, workspace):
    def queries(run):
        addresses = [
            *(
                url(name, workspace)
                for name in ("overview:home", "runs:evaluations", "datasets:list")
            ),
            url("runs:detail", workspace, run.id),
            url("runs:evaluation", workspace, run.benchmark_id),
            url("datasets:detail", workspace, run.versions.get().dataset_id),
        ]
        with CaptureQueriesContext(connection) as captured:
            assert {pages.get(address).status_code for address in addresses} == {200}
        return len(captured)

    few = queries(evaluate(make_dataset(workspace, sums(1)), "right", "wrong"))
    evaluate(make_dataset(workspace))
    assert queries(evaluate(make_dataset(workspace, sums(30)), "right", "wrong")) == few


def test_a_refused_evaluation_keeps_what_was_typed(pages, workspace):
    form = {
        "name": "My comparison",
        "datasets": [make_dataset(workspace).id],
        "models": "openai:right\nnowhere:model",
        "instructions": "Answer briefly.",
        "runs_per_task": 3,
        "concurrency": 16,
        "timeout": 300,
    }
    page = pages.post(url("runs:new_evaluation", workspace), form).text
    assert all(
        text in page for text in ("a provider named “nowhere”", "My comparison", "Answer briefly.")
    )
    estimate = pages.post(url("runs:estimate", workspace), form | {"models": "openai:gpt-4o-mini"})
    assert "<dd>9</dd>" in estimate.text
    assert "about <strong>$0.00" in estimate.text


@pytest.mark.django_db(transaction=True)
def test_results_split_by_a_metadata_column(pages, api, workspace, models):
    tasks = [
        task._replace(metadata={"size": "big" if n > 2 else "small"} if n else {})
        for n, task in enumerate(factories.sums(7))
    ]
    models["counts to three"] = lambda request: str(min(int(add_up(request)), 3))
    run = factories.evaluate(
        factories.make_dataset(workspace, tasks), "right", "counts to three", runs_per_task=2
    )
    groups = api.get(f"/runs/{run.id}/split", by="size")["groups"]
    assert [(g["value"], g["taskCount"], [v["passed"] for v in g["values"]]) for g in groups] == [
        *(("big", 4, [8, 0]), ("small", 2, [4, 4]), ("", 1, [2, 2]))
    ]
    page = f"/w/{workspace.slug}/evaluations/runs/{run.id}/"
    assert "−100.0" in pages.get(f"{page}split/?split=size").text
    assert [row.number for row in pages.get(f"{page}?m=size=small").context["rows"]] == [2, 3]
