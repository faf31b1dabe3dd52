"""Importing a file into a dataset's draft: all of it or none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import IO
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import connection, transaction

from apps.core.bulk import copy_rows
from apps.core.text import counted
from apps.datasets import drafts, selectors, services
from apps.datasets.content import FILE_SIDES, TaskContent, same_content
from apps.datasets.drafts import COLUMNS, REVISIONS
from apps.datasets.files.columns import ColumnChoice, Columns
from apps.datasets.files.opening import open_file
from apps.datasets.files.tasks import Check, TaskReader
from apps.datasets.files.workbooks import SheetError
from apps.datasets.models import Dataset, Revision
from apps.grading.switches import check_may_save

# A replaced task keeps these, unless the file says something about them.
KEPT = frozenset({"criteria", "origin", *FILE_SIDES})
IS_MATCHED = f"EXISTS (SELECT FROM matched WHERE {{}} AND old_id = {REVISIONS}.id)"
IS_CHANGED = IS_MATCHED.format("NOT same")
PREVIEW_ROWS = 8
CHECKED_IN_PREVIEW = 20_000
REPORT_EVERY = 20_000


@dataclass(frozen=True)
class Options:
    choice: ColumnChoice = field(default_factory=ColumnChoice)
    replace: bool = False
    skip_bad_rows: bool = False
    check: Check | None = None
    report: Callable[[float], None] = lambda _: None  # Told the share of the file that is read.


@dataclass(frozen=True)
class Imported:
    rows: int
    skipped_rows: int
    prompt_column: str
    golden_column: str | None
    notes: list[str]


@transaction.atomic
def import_tasks(*, dataset: Dataset, file: IO[bytes], options: Options) -> Imported:
    """Appends the file's tasks, or with `replace` makes them the draft's only ones."""
    with open_file(file, options.choice) as opened:
        reader = TaskReader(opened, options.choice, dataset.workspace_id, check=options.check)
        services.lock(dataset)
        replaced = []
        if options.replace and dataset.last_position:
            with drafts.changing(dataset):
                replaced = _replace(dataset, reader, options)
        else:
            drafts.append(dataset, _reporting(reader, options))
    reader.refuse_if_bad(skips_bad_rows=options.skip_bad_rows)
    if "criteria" in reader.fields_given:
        for task in selectors.written_in_draft(dataset).exclude(criteria=[])[:1]:
            check_may_save(task.criteria)
    notes = reader.notes() + replaced
    notes += [f"Skipped: {problem}" for problem in reader.listed_problems()]
    return Imported(
        reader.good_rows, reader.bad_rows, reader.columns.prompt, reader.columns.golden, notes
    )


def _reporting(reader: TaskReader, options: Options) -> Iterator[TaskContent]:
    for task in reader:
        if not reader.good_rows % REPORT_EVERY:
            options.report(reader.opened.share_read)
        yield task


def _replace(dataset: Dataset, reader: TaskReader, options: Options) -> list[str]:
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
        read = drafts.as_rows(dataset, _reporting(reader, options))
        rows = ((*row, reader.task_id) for row in read)
        copy_rows(Revision, (*COLUMNS, "id"), rows, table="incoming")
        cursor.execute("ANALYZE incoming")
        # By an export's id, then the file's own, then the prompt. Twins pair off in order.
        passes = [("id", "task_id", "true")] * reader.is_own + [
            (each, each, "(new.key = old.key OR new.key = '' OR old.key = '')")
            for each in ("nullif(key, '')", "md5(earlier_messages::text || prompt)")
        ]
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


@dataclass
class Preview:
    columns: list[str] = field(default_factory=list)
    chosen: Columns | None = None
    sheets: list[str] = field(default_factory=list)
    sheet: str = ""
    tasks: list[TaskContent] = field(default_factory=list)
    rows: int = 0
    is_whole: bool = True
    problems: list[str] = field(default_factory=list)
    skippable_rows: int = 0
    notes: list[str] = field(default_factory=list)


def preview(file: IO[bytes], choice: ColumnChoice, workspace_id: UUID) -> Preview:
    """The start of the file as an import would read it, with what would stop one."""
    seen = Preview()
    try:
        with open_file(file, choice) as opened:
            table = opened.table
            seen.columns, seen.sheets, seen.sheet = table.columns, table.sheets, table.sheet
            reader = TaskReader(opened, choice, workspace_id, stores_files=False)
            seen.chosen, table.rows = reader.columns, islice(table.rows, CHECKED_IN_PREVIEW)
            for seen.rows, task in enumerate(reader, 1):
                seen.tasks += [task] * (seen.rows <= PREVIEW_ROWS)
        seen.is_whole = reader.good_rows + reader.bad_rows < CHECKED_IN_PREVIEW
        seen.notes, seen.skippable_rows = reader.notes(), reader.good_rows and reader.bad_rows
        reader.refuse_if_bad()
    except ValidationError as error:
        seen.problems = error.messages
        seen.sheets = error.sheets if isinstance(error, SheetError) else seen.sheets
    return seen
