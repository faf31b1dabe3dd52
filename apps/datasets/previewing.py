"""What an import would make of a file, before anything is stored."""

from dataclasses import dataclass, field
from itertools import islice
from typing import IO
from uuid import UUID

from django.core.exceptions import ValidationError

from apps.datasets.content import TaskContent
from apps.datasets.files.columns import ColumnChoice, Columns
from apps.datasets.files.opening import open_file
from apps.datasets.files.tasks import TaskReader
from apps.datasets.files.workbooks import SheetError

PREVIEW_ROWS = 8
CHECKED_IN_PREVIEW = 20_000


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
            for task in reader:
                seen.rows += 1
                if seen.rows <= PREVIEW_ROWS:
                    seen.tasks.append(task)
        seen.is_whole = reader.good_rows + reader.bad_rows < CHECKED_IN_PREVIEW
        seen.notes, seen.skippable_rows = reader.notes(), reader.good_rows and reader.bad_rows
        reader.refuse_if_bad()
    except ValidationError as error:
        seen.problems = error.messages
        seen.sheets = error.sheets if isinstance(error, SheetError) else seen.sheets
    return seen
