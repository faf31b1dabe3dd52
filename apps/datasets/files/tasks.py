"""A table's rows as tasks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from django.core.exceptions import ValidationError

from apps.core.messages import Message
from apps.datasets.content import TaskContent
from apps.datasets.files.columns import CONTEXT_NAMES, GOLDEN_NAMES, ColumnChoice, plain
from apps.datasets.files.tables import Row, Table, TypedFloat, read_table

MOST_ROWS = 2_000_000
PROBLEMS_LISTED = 50
ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


class RowError(Exception):
    def __init__(self, column: str, message: str) -> None:
        super().__init__(f", column “{column}”: {message}" if column else f": {message}")


def open_table(file: IO[bytes], choice: ColumnChoice) -> Table:
    return read_table(file, is_header=choice.names_a_prompt)


@dataclass
class TaskReader:
    """Yields the good rows' tasks, and gathers what is wrong with the others."""

    table: Table
    choice: ColumnChoice
    problems: list[str] = field(default_factory=list)
    bad_rows: int = 0
    good_rows: int = 0

    def __post_init__(self) -> None:
        self.columns = self.choice.resolve(self.table.columns)
        self._prompt = plain(self.columns.prompt)
        self._golden = plain(self.columns.golden) if self.columns.golden else None

    def __iter__(self) -> Iterator[TaskContent]:
        for row in self.table.rows:
            if row.number > MOST_ROWS:
                raise ValidationError(f"The file is over the limit of {MOST_ROWS:,} rows.")
            try:
                task = self._task(row)
            except RowError as error:
                self.bad_rows += 1
                if self.bad_rows <= PROBLEMS_LISTED:
                    self.problems.append(f"{row.place}{error}")
            else:
                self.good_rows += 1
                yield task

    def refuse_if_bad(self) -> None:
        if self.bad_rows > PROBLEMS_LISTED:
            more = f"…and {self.bad_rows - PROBLEMS_LISTED:,} more rows."
            raise ValidationError([*self.problems, more])
        if self.problems:
            raise ValidationError(list(self.problems))
        if not self.good_rows:
            raise ValidationError("The file has a header but no rows.")

    def _task(self, row: Row) -> TaskContent:
        if row.problem:
            raise RowError("", row.problem)
        if self.table.is_grid and self.columns.golden and self.columns.golden not in row.cells:
            raise RowError(self.columns.golden, "The row ends before this column.")
        prompt = golden = None
        key, context, metadata = "", {}, {}
        for column, value in row.cells.items():
            name = plain(column)
            if name == self._prompt:
                prompt = value
            elif name == self._golden or self._is_late_golden(name, column):
                golden = _text(value)
            elif name in CONTEXT_NAMES:
                if value:
                    context[name] = value
            else:
                metadata[column] = value
                if name == "id":
                    key = _text(value).strip()
        earlier, last = _conversation(prompt, self.columns.prompt)
        expected = golden if golden and not golden.isspace() else None
        return TaskContent(last, expected, key, earlier, context, metadata)

    def _is_late_golden(self, name: str, column: str) -> bool:
        """In JSON, the first expected answer may come after the rows that named the columns."""
        if self._golden or self.choice.golden is not None or name not in GOLDEN_NAMES:
            return False
        self._golden = name
        self.columns = type(self.columns)(self.columns.prompt, column)
        return True


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, TypedFloat):
        return value.typed
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _conversation(prompt: Any, column: str) -> tuple[list[Message], str]:
    """The earlier messages, and the user's last one."""
    earlier: list[Message] = []
    if isinstance(prompt, list) and prompt and isinstance(prompt[0], dict):
        *earlier, last = (_message(each, column) for each in prompt)
        if last["role"] != "user":
            raise RowError(column, "The last message must be the user's.")
        prompt = last["content"]
    text = _text(prompt)
    if not text or text.isspace():
        raise RowError(column, "The prompt is empty.")
    return earlier, text


def _message(given: Any, column: str) -> Message:
    role = ROLES.get(str(given.get("role")).lower()) if isinstance(given, dict) else None
    if role is None or not isinstance(given.get("content"), str):
        raise RowError(column, "A message needs a role (system, user or assistant) and content.")
    return {"role": role, "content": given["content"]}  # type: ignore[typeddict-item]
