from django.urls import reverse

from apps.datasets import selectors
from tests.support.factories import make_dataset


def url(name, workspace, *ids):
    return reverse(f"datasets:{name}", args=[workspace.slug, *ids])


def edit(pages, workspace, task, **fields):
    form = {"prompt": task.prompt, "golden": task.golden, "revision": task.id} | fields
    return pages.post(url("edit_task", workspace, task.task_id), form)


def prompts(tasks):
    return [task.prompt for task in tasks.order_by("position")]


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
    assert not selectors.unsaved_changes(dataset)
    edit(pages, workspace, task, prompt="Changed")
    assert selectors.unsaved_changes(dataset)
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
