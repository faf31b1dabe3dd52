import json

from django.urls import reverse

from apps.datasets import selectors
from apps.datasets.content import TaskContent
from tests.support.factories import NUMBER, make_dataset, sums


def url(name, workspace, *ids):
    return reverse(f"datasets:{name}", args=[workspace.slug, *ids])


def edit(pages, workspace, task, **fields):
    form = {"prompt": task.prompt, "golden": task.golden, "revision": task.id} | fields
    return pages.post(url("edit_task", workspace, task.task_id), form)


def prompts(tasks):
    return [task.prompt for task in tasks.order_by("position")]


def unsaved(dataset):
    dataset.refresh_from_db()
    return str(selectors.unsaved_changes(dataset))


def test_edits_stay_in_the_draft_until_saved(pages, workspace):
    dataset = make_dataset(workspace)
    first, second, _ = dataset.revisions.order_by("position")
    saved = prompts(dataset.versions.get().tasks())
    edit(pages, workspace, first, prompt="Changed")
    pages.post(url("remove_task", workspace, second.task_id))
    pages.post(url("add_task", workspace, dataset.id), {"prompt": "Added"})
    assert "1 added, 1 changed, 1 removed" in pages.get(url("review", workspace, dataset.id)).text
    pages.post(url("save", workspace, dataset.id), {"message": "Second"})
    assert prompts(dataset.versions.get(number=1).tasks()) == saved
    assert prompts(dataset.versions.get(number=2).tasks()) == ["Changed", saved[2], "Added"]


def test_discarding_or_undoing_an_edit_leaves_nothing_unsaved(pages, workspace):
    dataset = make_dataset(workspace)
    task = dataset.revisions.earliest("id")
    edit(pages, workspace, task, prompt="Changed")
    edit(pages, workspace, selectors.get_task(workspace, task.task_id), prompt=task.prompt)
    assert not unsaved(dataset)
    edit(pages, workspace, task, prompt="Changed")
    assert unsaved(dataset) == "1 changed"
    pages.post(url("discard", workspace, dataset.id))
    assert selectors.get_task(workspace, task.task_id) == task


def test_the_second_of_two_editors_is_shown_both_texts(pages, workspace):
    task = make_dataset(workspace).revisions.earliest("id")
    edit(pages, workspace, task, prompt="First editor")
    page = edit(pages, workspace, task, prompt="Second editor").text
    assert all(text in page for text in ("Someone else", "First editor", "Second editor"))
    assert selectors.get_task(workspace, task.task_id).prompt == "First editor"


def test_a_refused_criterion_keeps_what_was_typed(pages, workspace):
    form = {"name": "Has a sum", "kind": "exact_match", "match": "regex", "text": "total ("}
    page = pages.post(url("edit_criterion", workspace, make_dataset(workspace).id), form).text
    assert all(text in page for text in ("not a regular expression", "Has a sum", "total ("))


def test_a_task_can_have_criteria_of_its_own(pages, api, workspace):
    task = make_dataset(workspace).revisions.earliest("id")
    form = {
        "name": "Digits",
        "kind": "exact_match",
        "match": "regex",
        "text": r"\d",
        "tool": "hidden",
    }
    pages.post(url("edit_task_criterion", workspace, task.task_id), form)
    assert [each["text"] for each in api.get(f"/items/{task.task_id}")["criteria"]] == [r"\d"]
    pages.post(url("remove_task_criterion", workspace, task.task_id), {"name": "Digits"})
    assert api.get(f"/items/{task.task_id}")["criteria"] == []


def test_nothing_that_someone_else_changed_is_removed_unseen(pages, workspace):
    dataset = make_dataset(workspace, criteria=[NUMBER])
    first, second, _ = dataset.revisions.order_by("position")
    edit(pages, workspace, first, prompt="Mine")
    seen = pages.get(url("detail", workspace, dataset.id)).context["changes"].stamp
    edit(pages, workspace, second, prompt="Theirs")
    assert (
        "has changed"
        in pages.post(url("discard", workspace, dataset.id), {"seen": seen}, follow=True).text
    )
    stale = url("remove_task", workspace, second.task_id) + f"?revision={second.id}"
    assert "Someone else" in pages.post(stale, headers={"HX-Request": "true"}).text
    assert prompts(selectors.draft_tasks(dataset))[:2] == ["Mine", "Theirs"]

    criterion = url("edit_criterion", workspace, dataset.id) + "?name=Right number"
    form = NUMBER | {"seen": pages.get(criterion).context["seen"]}
    assert pages.post(criterion, form | {"weight": 2}).status_code == 302
    assert "Someone else" in pages.post(criterion, form | {"weight": 3}).text


def test_tasks_are_filtered_and_edited_together_by_metadata(pages, api, workspace):
    tasks = [
        TaskContent(f"Task {n}", metadata={"a__b": n % 2, "topic": "x"} if n else {})
        for n in range(5)
    ]
    dataset = make_dataset(workspace, tasks)

    def found(*conditions, **query):
        return [
            each["prompt"][-1]
            for each in api.walk(
                f"/datasets/{dataset.id}/items", metadata=json.dumps(conditions), **query
            )
        ]

    assert (found("a__b=1"), found("a__b=1", "a__b="), found("topic=x", query="4")) == (
        ["1", "3"],
        ["0", "1", "3"],
        ["4"],
    )
    bulk = url("bulk_edit", workspace, dataset.id)
    pages.post(f"{bulk}?m=a__b=1", {"action": "set", "key": "topic", "value": "y"})
    pages.post(f"{bulk}?m=topic=y", {"action": "set", "key": "topic", "value": "z"})
    assert (found("topic=z"), found("topic=z", version=1)) == (["1", "3"], [])
    pages.post(bulk, {"action": "remove", "task": [dataset.revisions.earliest("id").task_id]})
    assert unsaved(dataset) == "2 changed, 1 removed"
    pages.post(bulk, {"action": "set", "key": "topic", "value": "x"})
    assert unsaved(dataset) == "1 removed"


def test_saving_one_edit_copies_no_other_task(pages, workspace):
    dataset = make_dataset(workspace, sums(30))
    edit(pages, workspace, dataset.revisions.earliest("id"), prompt="Changed")
    pages.post(url("save", workspace, dataset.id))
    assert (dataset.versions.count(), dataset.revisions.count()) == (2, 31)


def test_an_archived_dataset_can_be_brought_back(pages, api, workspace):
    dataset = make_dataset(workspace)
    api.write(f"/datasets/{dataset.id}", status=200, method="DELETE")
    assert (
        api.get("/datasets"),
        "Bring back" in pages.get(url("list", workspace) + "?archived").text,
    ) == ([], True)
    pages.post(url("unarchive", workspace, dataset.id))
    assert len(api.get("/datasets")) == 1
