"""Every write to a draft's tasks, and the counts that spare pages from reading them.

The caller holds the dataset's lock.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef

from apps.core.bulk import copy_rows
from apps.core.ids import new_id
from apps.core.subqueries import sql_of
from apps.datasets.content import TaskContent, same_content
from apps.datasets.models import COUNTS, Dataset, Revision, RevisionQuerySet

REVISIONS = Revision._meta.db_table
COLUMNS = ("dataset_id", "task_id", "position", "first_version", *TaskContent._fields)
MOST_COUNTED_APART = 1000
WORTH_ANALYZING = 10_000

_encode = json.JSONEncoder(ensure_ascii=False).encode


def as_rows(dataset: Dataset, tasks: Iterable[TaskContent]) -> Iterator[tuple[Any, ...]]:
    """The `COLUMNS` of new tasks, each of which takes the dataset's next position."""
    dataset_id, version = str(dataset.id), dataset.draft_version
    for task in tasks:
        dataset.last_position += 1
        yield (
            *(dataset_id, new_id(), dataset.last_position, version),
            *(task.prompt, task.golden, task.key),
            _encode(task.earlier_messages) if task.earlier_messages else "[]",
            _encode(task.context) if task.context else "{}",
            _encode(task.metadata) if task.metadata else "{}",
            _encode(task.criteria) if task.criteria else "[]",
            _encode(task.input_files) if task.input_files else "[]",
            _encode(task.expected_files) if task.expected_files else "[]",
            _encode(task.origin) if task.origin else None,
        )


def append(dataset: Dataset, tasks: Iterable[TaskContent]) -> int:
    """Returns how many. `tasks` cannot use the database while it is read."""
    before = dataset.last_position
    copy_rows(Revision, COLUMNS, as_rows(dataset, tasks))
    dataset.added += dataset.last_position - before
    _record(dataset, before, dataset.last_position)
    return dataset.last_position - before


@contextmanager
def changing(dataset: Dataset, tasks: RevisionQuerySet | None = None) -> Iterator[None]:
    """Goes around any other write. One that names its few `tasks` costs the same at any size."""
    touched, draft = Revision.objects.filter(dataset=dataset), dataset.draft_version
    before = stored = [getattr(dataset, name) for name in COUNTS]
    if tasks is not None:
        ids = list(tasks.values_list("task_id", flat=True)[: MOST_COUNTED_APART + 1])
        if len(ids) <= MOST_COUNTED_APART:
            touched = Revision.objects.filter(task_id__any=ids)
            before = _count(touched, draft)
    yield
    _drop_reverted_edits(touched, draft)
    for name, total, old, new in zip(COUNTS, stored, before, _count(touched, draft), strict=True):
        setattr(dataset, name, total - old + new)
    _record(dataset, sum(stored), sum(getattr(dataset, name) for name in COUNTS))


def _count(touched: RevisionQuerySet, draft: int) -> list[int]:
    written, retired = touched.filter(first_version=draft), touched.filter(until_version=draft)
    successor = Revision.objects.filter(task_id=OuterRef("task_id"), first_version=draft)
    changed = retired.filter(Exists(successor)).count()
    return [written.count() - changed, changed, retired.count() - changed]


def _drop_reverted_edits(touched: RevisionQuerySet, draft: int) -> None:
    """A task edited back to what was saved has not changed."""
    retired, parameters = sql_of(touched.filter(until_version=draft))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH reverted AS (
                    DELETE FROM {REVISIONS} new USING ({retired}) old
                    WHERE new.task_id = old.task_id AND new.first_version = %s
                      AND {same_content("new", "old")}
                    RETURNING old.id)
                UPDATE {REVISIONS} SET until_version = NULL
                WHERE id IN (SELECT id FROM reverted)""",
            [*parameters, draft],
        )


def _record(dataset: Dataset, size_before: int, size: int) -> None:
    dataset.edits += 1
    dataset.save(update_fields=["last_position", "edits", *COUNTS])
    # Autovacuum comes late, and beside a larger dataset never. Until the planner knows that a
    # size has doubled, it may sort the whole dataset for one page.
    if size >= WORTH_ANALYZING and size.bit_length() > size_before.bit_length():
        with connection.cursor() as cursor:
            cursor.execute(
                f"ANALYZE (SKIP_LOCKED) {REVISIONS} "
                "(dataset_id, task_id, position, first_version, until_version)"
            )


def copy_revisions(
    revisions: RevisionQuerySet, *parameters: str, into: Dataset, **changed: str
) -> None:
    """Writes them to a draft. `changed` gives some columns SQL that takes the `parameters`."""
    changed |= {"dataset_id": f"'{into.id}'", "first_version": str(into.draft_version)}
    source, own = sql_of(revisions)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {REVISIONS} ({", ".join(COLUMNS)})
                SELECT {", ".join(changed.get(name, name) for name in COLUMNS)}
                FROM ({source}) copied""",
            [*parameters, *own],
        )


def retire(dataset: Dataset, current: RevisionQuerySet) -> None:
    """Takes revisions out of the draft. Saved ones stay, for the versions that hold them."""
    delete_unused(current.filter(first_version=dataset.draft_version))
    current.update(until_version=dataset.draft_version)


def delete_unused(revisions: RevisionQuerySet) -> None:
    # Nothing points at these, so Django need not load each one to look.
    revisions._raw_delete(revisions.db)
