"""Importing a file into a dataset's draft: all of it or none."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from django.core.exceptions import ValidationError
from django.db import connection, transaction

from apps.core.bulk import copy_rows
from apps.core.ids import new_id
from apps.datasets import services
from apps.datasets.content import TaskContent, same_content
from apps.datasets.files.columns import ColumnChoice
from apps.datasets.files.tasks import TaskReader, open_table
from apps.datasets.models import Dataset, Revision
from apps.datasets.services import REVISIONS

COLUMNS = ("dataset_id", "task_id", "position", "first_version", *TaskContent._fields)
# A file says nothing of a task's own criteria or origin, so a replaced task keeps them.
FROM_THE_FILE = tuple(name for name in TaskContent._fields if name not in ("criteria", "origin"))
PREVIEW_ROWS = 8

_encode = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Imported:
    rows: int
    prompt_column: str
    golden_column: str | None
    notes: list[str]


@transaction.atomic
def import_tasks(
    *, dataset: Dataset, file: IO[bytes], choice: ColumnChoice, replace: bool = False
) -> Imported:
    """Appends the file's tasks, or with `replace` makes the draft equal to the file."""
    reader = TaskReader(open_table(file, choice), choice)
    services.lock(dataset)
    if replace and dataset.last_position:
        _replace(dataset, reader)
    else:
        copy_rows(Revision, COLUMNS, _rows(dataset, reader))
    reader.refuse_if_bad()
    dataset.last_position += reader.good_rows
    dataset.save(update_fields=["last_position"])
    columns = reader.columns
    return Imported(reader.good_rows, columns.prompt, columns.golden, reader.table.notes)


def _rows(dataset: Dataset, tasks: Iterable[TaskContent]) -> Iterator[tuple[Any, ...]]:
    for position, task in enumerate(tasks, dataset.last_position + 1):
        yield (
            *(dataset.id, new_id(), position, dataset.draft_version),
            *(task.prompt, task.golden, task.key),
            _encode(task.earlier_messages) if task.earlier_messages else "[]",
            _encode(task.context) if task.context else "{}",
            _encode(task.metadata) if task.metadata else "{}",
            _encode(task.criteria) if task.criteria else "[]",
            None,
        )


def _replace(dataset: Dataset, tasks: Iterable[TaskContent]) -> None:
    columns = ", ".join(COLUMNS)
    values: dict[str, Any] = {"dataset": dataset.id, "draft": dataset.draft_version}
    current = f"{REVISIONS} old WHERE dataset_id = %(dataset)s AND until_version IS NULL"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""CREATE TEMPORARY TABLE incoming AS SELECT {columns} FROM {REVISIONS} LIMIT 0;
                CREATE TEMPORARY TABLE matched (position int, old_id bigint, same bool)"""
        )
        copy_rows(Revision, COLUMNS, _rows(dataset, tasks), table="incoming")
        cursor.execute("ANALYZE incoming")
        # By id first, then by prompt. Twins pair off in order, so each keeps an identity.
        for identity in ("nullif(key, '')", "md5(earlier_messages::text || prompt)"):
            twin = f"row_number() OVER (PARTITION BY {identity} ORDER BY position) AS twin"
            cursor.execute(
                f"""INSERT INTO matched
                    SELECT new.position, old.id, {same_content("new", "old", FROM_THE_FILE)}
                    FROM (SELECT *, {identity} AS identity, {twin} FROM incoming WHERE NOT EXISTS (
                            SELECT FROM matched WHERE matched.position = incoming.position)) new
                    FULL JOIN (SELECT *, {identity} AS identity, {twin} FROM {current}
                            AND NOT EXISTS (SELECT FROM matched WHERE old_id = old.id)) old
                    USING (identity, twin)
                    WHERE coalesce(new.position + old.id, 0) > 0
                      AND (new.key = old.key OR new.key = '' OR old.key = '') IS TRUE""",
                values,
            )
            cursor.execute("ANALYZE matched")
        cursor.execute(
            f"""UPDATE incoming
                SET task_id = old.task_id, position = old.position, criteria = old.criteria,
                    origin = old.origin
                FROM matched JOIN {REVISIONS} old ON old.id = old_id
                WHERE matched.position = incoming.position AND NOT same"""
        )
        unmatched = "NOT EXISTS (SELECT FROM matched WHERE same AND old_id = {}.id)"
        gone = Revision.objects.filter(dataset=dataset).current()
        services.retire(dataset, gone.extra(where=[unmatched.format(REVISIONS)]))
        cursor.execute(
            f"""INSERT INTO {REVISIONS} ({columns}) SELECT * FROM incoming WHERE NOT EXISTS (
                    SELECT FROM matched WHERE same AND matched.position = incoming.position);
                DROP TABLE incoming, matched"""
        )
    services.drop_reverted_edits(dataset)


@dataclass
class Preview:
    columns: list[str]
    prompt_column: str | None = None
    golden_column: str | None = None
    tasks: tuple[TaskContent, ...] = ()
    rows: int = 0
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def preview(file: IO[bytes], choice: ColumnChoice) -> Preview:
    """The file as an import would read it, with everything that would stop one."""
    seen = Preview(columns=[])
    try:
        table = open_table(file, choice)
        seen.columns, seen.notes = table.columns, tuple(table.notes)
        reader = TaskReader(table, choice)
        seen.prompt_column, seen.golden_column = reader.columns.prompt, reader.columns.golden
        for seen.rows, task in enumerate(reader, 1):
            if seen.rows <= PREVIEW_ROWS:
                seen.tasks += (task,)
        seen.golden_column = reader.columns.golden
        reader.refuse_if_bad()
    except ValidationError as error:
        seen.problems = tuple(error.messages)
    return seen
