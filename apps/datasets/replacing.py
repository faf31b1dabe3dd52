"""Making a file's tasks a draft's only ones. A task that the file still holds keeps its id."""

from collections.abc import Iterable

from django.db import connection

from apps.core.bulk import copy_rows
from apps.core.text import counted
from apps.datasets import drafts, selectors
from apps.datasets.content import FILE_SIDES, TaskContent, same_content
from apps.datasets.drafts import COLUMNS, REVISIONS
from apps.datasets.files.tasks import TaskReader
from apps.datasets.models import Dataset, Revision

# A replaced task keeps these, unless the file says something about them.
KEPT = frozenset({"criteria", "origin", *FILE_SIDES})
IS_MATCHED = f"EXISTS (SELECT FROM matched WHERE {{}} AND old_id = {REVISIONS}.id)"
IS_CHANGED = IS_MATCHED.format("NOT same")


def replace_tasks(dataset: Dataset, reader: TaskReader, tasks: Iterable[TaskContent]) -> list[str]:
    """Returns notes on the tasks that the file does not hold, and on unsaved work it undid."""
    columns, kept = ", ".join(COLUMNS), KEPT - reader.fields_given
    compared = tuple(name for name in TaskContent._fields if name not in kept)
    current = f"{REVISIONS} old WHERE dataset_id = %(dataset)s AND until_version IS NULL"
    with connection.cursor() as cursor:
        # `id` holds the task's id as an export gave it, to be matched and never stored.
        cursor.execute(
            f"""CREATE TEMPORARY TABLE incoming AS
                    SELECT {columns}, task_id AS id FROM {REVISIONS} LIMIT 0;
                CREATE TEMPORARY TABLE matched (position int, old_id bigint, same bool)"""
        )
        read = drafts.as_rows(dataset, tasks)
        rows = ((*row, reader.task_id) for row in read)
        copy_rows(Revision, (*COLUMNS, "id"), rows, table="incoming")
        cursor.execute("ANALYZE incoming")
        # By an export's id, then the file's own, then the prompt. Twins pair off in order.
        passes = [
            (each, each, "(new.key = old.key OR new.key = '' OR old.key = '')")
            for each in ("nullif(key, '')", "md5(earlier_messages::text || prompt)")
        ]
        if reader.is_own:
            passes.insert(0, ("id", "task_id", "true"))
        for *identities, condition in passes:
            new, old = (
                f"*, {each} AS identity, row_number() OVER (PARTITION BY {each} ORDER BY "
                "position) AS twin"
                for each in identities
            )
            cursor.execute(
                f"""INSERT INTO matched
                    SELECT new.position, old.id, {same_content("new", "old", compared)}
                    FROM (SELECT {new} FROM incoming WHERE NOT EXISTS (
                            SELECT FROM matched WHERE matched.position = incoming.position)) new
                    FULL JOIN (SELECT {old} FROM {current}
                            AND NOT EXISTS (SELECT FROM matched WHERE old_id = old.id)) old
                    USING (identity, twin)
                    WHERE coalesce(new.position + old.id, 0) > 0 AND {condition} IS TRUE""",
                {"dataset": dataset.id},
            )
            cursor.execute("ANALYZE matched")
        cursor.execute(
            f"""UPDATE incoming
                SET {", ".join(f"{name} = old.{name}" for name in ("task_id", "position", *kept))}
                FROM matched JOIN {REVISIONS} old ON old.id = old_id
                WHERE matched.position = incoming.position AND NOT same"""
        )
        # A skipped row cannot be matched, so any task that the file lacks may be that row's.
        notes = _losses(dataset, keeps_missing=bool(reader.bad_rows))
        outdated = IS_CHANGED if reader.bad_rows else f"NOT {IS_MATCHED.format('same')}"
        drafts.retire(dataset, selectors.draft_tasks(dataset).extra(where=[outdated]))
        cursor.execute(
            f"""INSERT INTO {REVISIONS} ({columns}) SELECT {columns} FROM incoming
                WHERE NOT EXISTS (
                    SELECT FROM matched WHERE same AND matched.position = incoming.position);
                DROP TABLE incoming, matched"""
        )
    return notes


def _losses(dataset: Dataset, *, keeps_missing: bool) -> list[str]:
    draft, unsaved = selectors.draft_tasks(dataset), selectors.written_in_draft(dataset)
    is_missing, notes = f"NOT {IS_MATCHED.format('true')}", []
    if missing := draft.extra(where=[is_missing]).count():
        tasks = f"{counted(missing, 'task')} that no imported row matches"
        if keeps_missing:
            notes.append(f"Kept {tasks}: nothing is removed while rows are skipped.")
        elif lost := unsaved.extra(where=[is_missing]).count():
            notes.append(f"Removed {tasks}, {lost:,} of them with unsaved changes.")
        else:
            notes.append(f"Removed {tasks}.")
    if overwritten := unsaved.extra(where=[IS_CHANGED]).count():
        notes.append(f"Overwrote unsaved changes to {counted(overwritten, 'task')}.")
    return notes
