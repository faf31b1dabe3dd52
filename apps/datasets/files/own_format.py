"""Exports that import back to the same tasks. One column holds whatever has none of its own."""

import re
from collections.abc import Callable, Collection
from math import inf
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from pydantic import BaseModel
from pydantic import ValidationError as SchemaError

from apps.core.messages import Message
from apps.core.spreadsheets import unescape
from apps.core.stored_files import FileRef
from apps.core.text import as_text, parse_json
from apps.datasets.content import FILE_SIDES, TaskContent, check_files
from apps.datasets.files.cells import LIST_OF_TEXTS
from apps.datasets.files.columns import CONTEXT_NAMES, FILE_NAMES, GOLDEN_NAMES, PROMPT_NAMES, plain
from apps.datasets.files.tables import RowError
from apps.grading.definitions import as_stored, parse_definitions

EXTRA = "_evals"
FOLDER = "files"
PLAIN_NAME = re.compile(r"[^\W_](?:[\w .-]{0,80}\w)?")
# `prompt` and `golden` outrank the other usual names, so only these could be mistaken.
TAKEN = {PROMPT_NAMES[0], GOLDEN_NAMES[0], *CONTEXT_NAMES, *FILE_NAMES, "vars", "tests"}
MOST_COLUMNS = 200
JSON_STARTS = "[{tf-0123456789"


class Extra(BaseModel):
    id: UUID | None = None
    earlier_messages: list[Message] = []
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    criteria: list[dict[str, Any]] = []
    input_files: list[FileRef] = []
    expected_files: list[FileRef] = []


def metadata_columns(keys: Collection[str]) -> list[str]:
    columns: dict[str, str] = {}
    for key in keys:
        if PLAIN_NAME.fullmatch(key) and plain(key) not in TAKEN:
            columns.setdefault(plain(key), key)
    return list(columns.values())[:MOST_COLUMNS]


def as_row(
    task_id: UUID, task: TaskContent, columns: Collection[str], *, is_text: bool
) -> dict[str, Any]:
    """With `is_text`, a value whose text would read back as another is also kept in `EXTRA`."""

    def fits(name: str, value: Any) -> bool:
        if name != "knowledge":
            return (
                isinstance(value, str) and value != ""
                if is_text
                else name not in CONTEXT_NAMES or bool(value)
            )
        if isinstance(value, list):
            return bool(value) and (not is_text or isinstance(value[0], str))
        return bool(value) and (
            not is_text or (isinstance(value, str) and not LIST_OF_TEXTS.match(value))
        )

    context = {k: v for k, v in task.context.items() if k in CONTEXT_NAMES and fits(k, v)}
    metadata = {k: v for k, v in task.metadata.items() if k in columns and fits(k, v)}
    extra = {
        "id": str(task_id),
        "context": {k: v for k, v in task.context.items() if k not in context},
        "metadata": {k: v for k, v in task.metadata.items() if k not in metadata},
        **{name: getattr(task, name) for name in ("earlier_messages", "criteria", *FILE_SIDES)},
    }
    kept = {name: value for name, value in extra.items() if value}
    if is_text:
        metadata = {k: _shown(v) for k, v in task.metadata.items() if k in columns}
    return {"prompt": task.prompt, "golden": task.golden, **context, **metadata, EXTRA: kept}


def _shown(value: Any) -> str:
    return "" if value is None else as_text(value)


def _metadata(typed: dict[str, Any], cells: dict[str, Any]) -> dict[str, Any]:
    """A cell gives the value and `EXTRA` its type, so that an edited number is still a number."""
    metadata = typed | cells
    for key in typed.keys() & cells.keys():
        was, cell = typed[key], cells[key]
        if cell == "" and _shown(was):
            del metadata[key]
        elif cell == _shown(was):
            metadata[key] = was
        elif isinstance(cell, str) and not isinstance(was, str):
            # A spreadsheet saves true as TRUE.
            now = parse_json(cell.lower() if isinstance(was, bool) else cell, opening=JSON_STARTS)
            is_alike = type(now) is type(was) or {type(now), type(was)} == {int, float}
            metadata[key] = now if is_alike and now not in (inf, -inf) else cell
    return {key: each for key, each in metadata.items() if key in typed or cells[key] != ""}


def unescaped(cells: dict[str, str]) -> dict[str, str]:
    return {column: unescape(text) for column, text in cells.items()}


def completed(
    task: TaskContent, cell: Any, find_file: Callable[[FileRef], FileRef], *, is_text: bool
) -> tuple[TaskContent, UUID | None]:
    """The cell is empty in a row that someone added to the export."""
    try:
        extra = Extra.model_validate(parse_json(cell or {}))
        files = {side: [find_file(file) for file in getattr(extra, side)] for side in FILE_SIDES}
        for each in files.values():
            check_files(each)
        criteria = as_stored(parse_definitions(extra.criteria))
    except (SchemaError, ValidationError, ValueError):
        raise RowError(
            EXTRA, "This cell was changed after the export. Restore it, or empty it."
        ) from None
    whole = task._replace(
        earlier_messages=extra.earlier_messages or task.earlier_messages,
        context=extra.context | task.context,
        metadata=_metadata(extra.metadata, task.metadata)
        if is_text
        else extra.metadata | task.metadata,
        criteria=criteria,
        input_files=files["input_files"],
        expected_files=files["expected_files"],
    )
    return whole, extra.id
