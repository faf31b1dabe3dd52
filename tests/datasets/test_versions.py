import csv
import io
import json
from contextlib import suppress

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from apps.accounts.actors import actor_for
from apps.accounts.services import create_workspace
from apps.core import stored_files
from apps.datasets import bulk_edits, history, selectors, services
from apps.datasets.content import TaskContent
from apps.datasets.importing import Options, import_tasks
from apps.grading.definitions import as_stored, parse_definitions
from tests.support import factories
from tests.support.api import Api

AWKWARD = [
    "=1+1",
    "'=x",
    "\t",
    " a ",
    "007",
    "['a']",
    '[{"role": "user", "content": "x"}]',
    "a\r\nb",
    "prompt",
    '"',
]
TEXT = st.sampled_from(AWKWARD) | st.text(
    st.characters(codec="utf-8", exclude_characters="\x00"), max_size=8
)
KEYS = (
    st.sampled_from(
        [
            "id",
            "topic",
            "Topic",
            "golden",
            "answer",
            "input",
            "knowledge",
            "guideline",
            "_evals",
            "__expected",
            "=A1",
            "vars",
        ]
    )
    | TEXT
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(1.5) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
TASKS = st.builds(
    TaskContent,
    prompt=TEXT.filter(str.strip),
    golden=st.none() | TEXT,
    key=st.just(""),
    earlier_messages=st.lists(
        st.fixed_dictionaries(
            {"role": st.sampled_from(["system", "user", "assistant"]), "content": TEXT}
        ),
        max_size=2,
    ),
    context=st.dictionaries(KEYS, VALUES, max_size=3),
    metadata=st.dictionaries(KEYS, VALUES, max_size=4),
    criteria=st.sampled_from([[], as_stored(parse_definitions([factories.JUDGE]))]),
    input_files=st.just([]),
    expected_files=st.just([]),
    origin=st.none(),
)


def exported(api, dataset, format):
    return api.client.get(f"/api/v1/evals/datasets/{dataset.id}/export?format={format}").getvalue()


def contents(api, dataset_id):
    return [
        each | {"id": None, "datasetId": None} for each in api.walk(f"/datasets/{dataset_id}/items")
    ]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@given(tasks=st.lists(TASKS, min_size=1, max_size=4))
def test_an_export_imports_back_to_the_same_tasks(api, workspace, format, tasks):
    dataset = factories.make_dataset(workspace, tasks)
    content = exported(api, dataset, format)
    assert contents(api, api.import_file(content)["id"]) == contents(api, dataset.id)
    assert not api.import_file(content, datasetId=str(dataset.id), replace=True)[
        "hasUnsavedChanges"
    ]


def test_a_csv_export_is_text_in_a_spreadsheet_and_keeps_identity_when_edited(api, workspace):
    tasks = [
        TaskContent("Q", each, metadata={"=header": "x"}) for each in ("=1+1", "@SUM(A1)", "\t=1+1")
    ]
    dataset = factories.make_dataset(workspace, tasks)
    text = exported(api, dataset, "csv").decode("utf-8-sig")
    assert not any(
        cell.lstrip()[:1] in "=@" for row in csv.reader(io.StringIO(text)) for cell in row
    )
    edited = text.replace("Q,'@", "Reworded,'@") + "Added,1,\r\n"
    replaced = api.import_file(edited.encode(), datasetId=str(dataset.id), replace=True)
    assert replaced["unsaved"] == {"added": 1, "changed": 1, "removed": 0, "criteriaChanged": False}


def test_a_zip_export_carries_files_to_another_workspace(api, owner, workspace):
    file = stored_files.store(workspace.id, "sheet.csv", io.BytesIO(b"1,2"))
    dataset = factories.make_dataset(workspace, [TaskContent("Q", expected_files=[file])])
    other = Api(
        factories.make_key(owner, create_workspace(organization=workspace.organization, name="B"))
    )
    assert (
        "not in this workspace" in other.import_file(exported(api, dataset, "jsonl"), 400)["error"]
    )
    (task,) = contents(other, other.import_file(exported(api, dataset, "zip"))["id"])
    (copy,) = task["expectedFiles"]
    assert (copy["name"], other.client.get(f"/api/v1/evals/files/{copy['id']}").getvalue()) == (
        "sheet.csv",
        b"1,2",
    )


def test_the_fine_tuning_export_holds_guideline_and_knowledge(api, workspace):
    tasks = [
        TaskContent("Q", "A", context={"guideline": "Be brief.", "knowledge": ["One", "Two"]}),
        TaskContent("No answer"),
    ]
    content = exported(api, factories.make_dataset(workspace, tasks), "chat")
    assert json.loads(content)["messages"] == [
        {"role": "system", "content": "Guideline:\nBe brief.\n\nKnowledge:\nOne\n\nTwo"},
        {"role": "user", "content": "Q"},
        {"role": "assistant", "content": "A"},
    ]
    assert [(t["prompt"], t["golden"]) for t in contents(api, api.import_file(content)["id"])] == [
        ("Q", "A")
    ]


def state(tasks):
    return dict(selectors.walk(tasks))


def counts_between(old, new):
    changed = sum(old[id] != new[id] for id in old.keys() & new)
    return len(new.keys() - old), changed, len(old.keys() - new)


def counts_in(reply):
    return reply["added"], reply["changed"], reply["removed"]


def apply(step, number, dataset, actor):
    draft = selectors.draft_tasks(dataset).order_by("position")
    task = draft[number % draft.count()] if draft.exists() else None
    content = TaskContent(f"What is {number % 3} + 1?", str(number))
    if step in ("append", "replace"):
        file = io.BytesIO(f"prompt,answer\n{content.prompt},{number}\nWhat is 2 + 1?,3\n".encode())
        import_tasks(dataset=dataset, file=file, options=Options(replace=step == "replace"))
    elif step == "save":
        services.save_version(dataset=dataset, author=None)
    elif step == "discard":
        services.discard_draft(actor=actor, dataset=dataset)
    elif step == "restore":
        version = dataset.versions.get(number=1 + number % dataset.versions.count())
        history.restore(version=version)
        assert state(draft) == state(version.tasks())
    elif step == "duplicate":
        copy = history.duplicate(dataset=dataset, owner=None)
        assert list(state(selectors.draft_tasks(copy)).values()) == list(state(draft).values())
        bulk_edits.remove_tasks(dataset=copy, tasks=selectors.draft_tasks(copy))
    elif step == "criteria":
        services.set_criteria(
            dataset=dataset,
            definitions=parse_definitions([factories.NUMBER | {"weight": number + 1}]),
        )
    elif step == "bulk":
        chosen = selectors.draft_tasks(dataset).filter(position__gt=number)
        bulk_edits.set_metadata(
            dataset=dataset, tasks=chosen, key="k", value="v" * (number % 3) or None
        )
    elif step == "edit" and task:
        services.edit_task(task=task, content=content, seen_revision=task.id)
    elif step == "remove" and task:
        services.remove_task(task=task, seen_revision=task.id)
    else:
        services.add_task(dataset=dataset, content=content)


STEPS = (
    "add",
    "edit",
    "remove",
    "bulk",
    "append",
    "replace",
    "criteria",
    "discard",
    "restore",
    "duplicate",
)


@given(
    st.lists(
        st.tuples(st.sampled_from(STEPS), st.integers(0, 5), st.booleans()), min_size=3, max_size=12
    )
)
def test_no_edits_alter_a_saved_version_or_an_old_run(api, owner, workspace, models, steps):
    dataset = factories.make_dataset(workspace)
    run = factories.make_run(factories.make_benchmark(dataset))
    attempts, saved = api.walk(f"/runs/{run.id}/tasks"), {}
    for step, number, saves in [("save", 0, False), *steps]:
        for each in (step, "save")[: 1 + saves]:
            with suppress(ValidationError), transaction.atomic():
                apply(each, number, dataset, actor_for(owner))
            dataset.refresh_from_db()
            latest, draft = selectors.latest_version(dataset), state(selectors.draft_tasks(dataset))
            shown = api.get(f"/datasets/{dataset.id}")
            assert shown["taskCount"] == len(draft)
            assert counts_in(shown["unsaved"]) == counts_between(state(latest.tasks()), draft)
        for version in dataset.versions.all():
            now = state(version.tasks()), version.criteria
            assert saved.setdefault(version.number, now) == now
            assert len(now[0]) == version.task_count
    assert api.walk(f"/runs/{run.id}/tasks") == attempts
    assert [each.revision.prompt for each in run.attempts.order_by("task_number")] == [
        task.prompt for task in factories.sums(3)
    ]

    first, last = saved[1][0], saved[dataset.latest_version][0]
    for old, new, numbers in (
        (first, last, (1, dataset.latest_version)),
        (last, first, (dataset.latest_version, 1)),
    ):
        query = dict(zip(("from", "to"), numbers, strict=True))
        diff = api.get(f"/datasets/{dataset.id}/diff", **query)
        counts = counts_between(old, new)
        assert counts_in(diff) == counts
        assert len(api.walk(f"/datasets/{dataset.id}/diff", limit=2, **query)) == sum(counts)
