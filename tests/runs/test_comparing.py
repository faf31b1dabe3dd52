import pytest
from django.urls import reverse

from apps.accounts.services import create_workspace
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.grading.definitions import parse_definitions
from tests.support.factories import (
    JUDGE,
    NUMBER,
    evaluate,
    finish,
    make_benchmark,
    make_dataset,
    make_run,
    sums,
)
from tests.support.model_server import add_up, verdict

pytestmark = pytest.mark.django_db(transaction=True)
EVEN = {"name": "Even", "kind": "exact_match", "match": "regex", "text": "[02468]$"}


def save_criteria(dataset, *criteria):
    datasets.set_criteria(dataset=dataset, definitions=parse_definitions(criteria))
    datasets.save_version(dataset=dataset, author=None)


def test_two_runs_meet_on_the_tasks_that_they_share(workspace, api, pages, models):
    dataset = make_dataset(workspace, sums(13), [NUMBER])
    models["right"] = lambda request: add_up(request, int(add_up(request)) in (1, 2))
    old = evaluate(dataset)
    gone, edited = (dataset.revisions.get(golden=golden) for golden in ("13", "12"))
    datasets.remove_task(task=gone, seen_revision=gone.id)
    datasets.edit_task(task=edited, content=TaskContent("20 + 1", "21"), seen_revision=edited.id)
    datasets.add_task(dataset=dataset, content=TaskContent("9 + 9", "0"))
    save_criteria(dataset, NUMBER | {"weight": 2}, JUDGE)
    models["right"] = lambda request: add_up(request, 3 <= int(add_up(request)) <= 10)
    benchmark = make_benchmark(dataset, instructions="Be brief.", judge_model="openai:judge")
    new = finish(make_run(benchmark, runs_per_task=2))

    found = api.get(f"/runs/{new.id}/compare", baseline=old.id)
    (figures,) = found["comparisons"]
    assert (found["sharedTasks"], figures["regressed"], figures["improved"]) == (12, 8, 2)
    assert (figures["pValue"], figures["difference"]) == (pytest.approx(0.109375), -0.5)
    assert found["differences"] == [
        "Dataset versions: Sums v1 → Sums v2.",
        "Judge model: none → openai:judge.",
        "Repeats: 1 → 2.",
        "The prompt or its context changed in 1 shared task.",
        "The expected answer changed in 1 shared task.",
        "Criteria added: Polite.",
        "Criteria changed: Right number.",
        "Instructions of openai:right differ.",
    ]
    path = f"/runs/{new.id}/compare/tasks"
    broken = api.walk(path, baseline=old.id, limit=3)
    assert [each["candidate"]["golden"] for each in broken] == [str(n) for n in range(3, 11)]
    assert [[r["answer"] for r in side["repeats"]] for side in broken[0].values()] == [
        ["3"],
        ["4", "4"],
    ]
    (changed,) = api.walk(path, baseline=old.id, show="changed")
    assert (changed["baseline"]["golden"], changed["candidate"]["golden"]) == ("12", "21")
    api.get(path, 400, baseline=old.id, value=1)
    url = reverse("runs:compare", args=[workspace.slug])
    page = pages.get(url, {"baseline": old.id, "run": new.id, "show": "improved"}).text
    assert ("What is 1 + 1?" in page, "What is 2 + 1?" in page) == (True, False)


def test_copies_of_a_dataset_meet_by_what_they_ask(workspace, api, models):
    twice = [*sums(2), *sums(3)]
    old, new = (evaluate(make_dataset(workspace, tasks)) for tasks in (twice, twice[::-1][:4]))
    assert api.get(f"/runs/{new.id}/compare", baseline=old.id)["sharedTasks"] == 4
    assert api.get(f"/runs/{new.id}/compare")["baseline"] is None
    other = create_workspace(organization=workspace.organization, name="Other")
    api.get(f"/runs/{new.id}/compare", 404, baseline=evaluate(make_dataset(other, twice)).id)


def test_earlier_grades_stay_to_compare_with(workspace, api, pages, models):
    dataset = make_dataset(workspace, sums(4), [NUMBER])
    run = evaluate(dataset)
    save_criteria(dataset, EVEN)
    for _ in range(2):  # As a client that lost the first reply.
        api.write(f"/runs/{run.id}/regrade", headers={"Idempotency-Key": "once"})
        finish(run)
    (earlier,) = api.get(f"/runs/{run.id}/passes")
    assert (earlier["summary"]["values"][0]["passed"], earlier["changedAttempts"]) == (4, 2)
    assert earlier["differences"] == ["Criteria added: Even.", "Criteria removed: Right number."]
    changed = api.walk(f"/runs/{run.id}/tasks", changedSincePass=1)
    assert [
        (each["answer"], each["grades"][0]["passed"], each["earlierGrades"][0]["passed"])
        for each in changed
    ] == [("1", False, True), ("3", False, True)]
    page = pages.get(reverse("runs:earlier_grades", args=[workspace.slug, run.id])).text
    assert "2 attempts changed outcome" in page
    assert (
        "Expected 1, got 1."
        in pages.get(reverse("runs:task", args=[workspace.slug, run.id, 1])).text
    )


def test_suspect_tasks_are_pointed_out(workspace, api, pages, models):
    tasks = [TaskContent("2 + 2", "5"), TaskContent("3 + 3", "0"), *sums(2)]
    models["new"] = lambda request: f"It is {add_up(request, '3' in request.prompt)}."
    models["judge"] = lambda request: "Hmm" if "is 0 " in request.prompt else verdict()
    dataset = make_dataset(workspace, tasks, [NUMBER, JUDGE])
    run = evaluate(dataset, "right", "new", judge_model="openai:judge")
    found = api.walk(f"/runs/{run.id}/suspects", limit=2)
    assert [each["kind"] for each in found] == ["same_answer", "always_fails", "judge_error"]
    page = pages.get(
        reverse("runs:detail", args=[workspace.slug, run.id]), {"show": "suspect"}
    ).text
    assert ("3 suspect tasks" in page, "All answer “4”, but “5” is expected." in page) == (
        True,
        True,
    )
    alone = evaluate(make_dataset(workspace), "wrong")
    assert api.get(f"/runs/{alone.id}/status")["suspectTasks"] == 0
