"""A table's rows as tasks."""

import posixpath
from array import array
from collections.abc import Callable, Iterator
from typing import IO, Any
from uuid import UUID
from zipfile import ZipInfo

from django.core.exceptions import ValidationError

from apps.core import stored_files
from apps.core.stored_files import FileRef
from apps.core.text import counted
from apps.datasets.content import FILE_SIDES, TaskContent, check_files, key_of
from apps.datasets.files import own_format, promptfoo
from apps.datasets.files.archives import paths_in
from apps.datasets.files.cells import conversation_in, knowledge_in, text_of
from apps.datasets.files.columns import CONTEXT_NAMES, FILE_NAMES, GOLDEN_NAMES, ColumnChoice, plain
from apps.datasets.files.opening import Opened
from apps.datasets.files.tables import BrokenCell, Row, RowError

MOST_ROWS = 2_000_000
PROBLEMS_LISTED = 50
Check = Callable[[dict[str, Any]], None]


class TaskReader:
    """Yields the good rows' tasks, and gathers what is wrong with the others.

    `check` sees each row's cells by their plain names. With `stores_files` off, as for a preview,
    a zip's files are looked up but not kept.
    """

    def __init__(
        self,
        opened: Opened,
        choice: ColumnChoice,
        workspace_id: UUID,
        *,
        check: Check | None = None,
        stores_files: bool = True,
    ) -> None:
        self.opened, self.table, self.choice, self.check = opened, opened.table, choice, check
        self.workspace_id, self.stores_files = workspace_id, stores_files
        self.is_own = own_format.EXTRA in self.table.columns
        self.is_promptfoo = promptfoo.is_promptfoo(self.table.columns)
        self.columns = choice.resolve(self.table.columns, is_promptfoo=self.is_promptfoo)
        self.problems: list[str] = []
        self.good_rows = self.bad_rows = 0
        self.task_id: UUID | None = None  # What the latest row says that its task's id is.
        self._unconverted: list[str] = []
        self._unconverted_rows = 0
        self._roles: dict[str, str] = {}
        self._fingerprints, self._numbers = array("q"), array("i")
        self._stored: dict[ZipInfo, FileRef] = {}

    @property
    def fields_given(self) -> set[str]:
        """Of a task's own criteria and files, those that this file says anything about."""
        if self.is_own:
            return {"criteria", *FILE_SIDES}
        sides = {self._role(column) for column in self.table.columns} & set(FILE_SIDES)
        return (sides | {"criteria"}) if self.is_promptfoo else sides

    def __iter__(self) -> Iterator[TaskContent]:
        try:
            for row in self.table.rows:
                if self.good_rows + self.bad_rows >= MOST_ROWS:
                    raise ValidationError(f"The file is over the limit of {MOST_ROWS:,} rows.")
                if self._is_leftover(row):
                    continue
                try:
                    task = self._task(row)
                except RowError as error:
                    self.bad_rows += 1
                    if self.bad_rows <= PROBLEMS_LISTED:
                        self.problems.append(f"{row.place}{error}")
                    continue
                self.good_rows += 1
                self._numbers.append(row.number)
                others = (task.earlier_messages, task.context, task.input_files)
                self._fingerprints.append(
                    hash((task.prompt, repr(others)) if any(others) else task.prompt)
                )
                yield task
        except ValidationError as error:
            raise ValidationError([*self.listed_problems(), *error.messages]) from None

    def _is_leftover(self, row: Row) -> bool:
        """Below the tasks, a formula that was filled down too far shows only its error."""
        return bool(self.table.sheet and not row.problem) and all(
            not cell.strip() or (isinstance(cell, BrokenCell) and self._role(column) == "metadata")
            for column, cell in row.cells.items()
        )

    def listed_problems(self) -> list[str]:
        more = self.bad_rows - len(self.problems)
        return self.problems + [f"…and {counted(more, 'more row')}."] * (more > 0)

    def refuse_if_bad(self, *, skips_bad_rows: bool = False) -> None:
        if self.bad_rows and not (skips_bad_rows and self.good_rows):
            raise ValidationError(list(self.listed_problems()))
        if not self.good_rows:
            raise ValidationError("The file has a header but no rows.")

    def notes(self) -> list[str]:
        more = self._unconverted_rows - len(self._unconverted)
        notes = [*self.table.notes, *self._repeats(), *self._unconverted]
        notes += [f"…and {counted(more, 'more row')} with such assertions."] * (more > 0)
        if not self.opened.archive:
            named = (column for column in self.table.columns if plain(column) in FILE_NAMES)
            notes += (
                f"“{column}” is kept as metadata. To attach its files, import a zip."
                for column in named
            )
        return notes

    def _repeats(self) -> list[str]:
        import numpy

        found = numpy.frombuffer(self._fingerprints, numpy.int64)
        _, firsts, groups = numpy.unique(found, return_index=True, return_inverse=True)
        later = numpy.flatnonzero(firsts[groups] != numpy.arange(len(found)))
        if not len(later):
            return []
        pairs = (
            f"row {self._numbers[at]:,} repeats row {self._numbers[firsts[groups[at]]]:,}"
            for at in later[:5]
        )
        said = f"Duplicate prompts in {counted(len(later), 'row')}, kept: {', '.join(pairs)}"
        return [said + (", and so on." if len(later) > 5 else ".")]

    def _role(self, column: str) -> str:
        name, columns = plain(column), self.columns
        if name == plain(columns.prompt):
            return "prompt"
        # In JSON, the first expected answer may come after the rows that named the columns.
        is_late = self.choice.golden is None and column not in self.table.columns
        if columns.golden is None and is_late and name in GOLDEN_NAMES and not self.is_promptfoo:
            columns.golden = column
        if columns.golden and name == plain(columns.golden):
            return "golden"
        if self.is_own and column == own_format.EXTRA:
            return "extra"
        if self.opened.archive and name in FILE_NAMES:
            return FILE_NAMES[name]
        if name in CONTEXT_NAMES:
            return name
        if self.is_promptfoo and column.startswith("__"):
            return "assertions" if promptfoo.is_promptfoo([column]) else "described"
        return "input" if name in map(plain, columns.inputs) or self.is_promptfoo else "metadata"

    def _task(self, row: Row) -> TaskContent:
        if row.problem:
            raise RowError("", row.problem)
        cells, is_grid, columns = row.cells, self.table.is_grid, self.columns
        if is_grid and columns.golden and columns.golden not in cells:
            raise RowError(columns.golden, "The row ends before this column.")
        if self.is_own and is_grid:
            cells = own_format.unescaped(cells)
        parts: dict[str, Any] = {}
        context: dict[str, Any] = {}
        metadata: dict[str, Any] = {}
        assertions: list[Any] = []
        for column, value in cells.items():
            role = self._roles.get(column) or self._remember_role(column)
            if isinstance(value, BrokenCell):
                if role != "metadata":
                    raise RowError(column, value.problem)
                value = str(value)
            if role == "metadata":
                metadata[column] = value
            elif role == "input":
                context[column] = value
            elif role == "assertions":
                assertions += promptfoo.assertions_in(column, value)
            elif role == "described":
                metadata[column.removeprefix("__metadata:").removeprefix("__")] = value
            else:
                parts[role] = (
                    knowledge_in(value, column) if role == "knowledge" and is_grid else value
                )
        if self.check:
            self.check({plain(column): value for column, value in cells.items()} | parts)
        context |= {name: parts[name] for name in CONTEXT_NAMES if parts.get(name)}
        task = self._conversation(parts, context, metadata)
        if self.is_promptfoo:
            task = self._with_assertions(task, row, assertions)
        if self.is_own:
            task, self.task_id = own_format.completed(
                task, parts.get("extra"), self._own_file, is_text=is_grid
            )
        if self.opened.archive:
            task = self._with_files(task, parts)
        return task._replace(key=key_of(task.metadata)) if task.metadata else task

    def _remember_role(self, column: str) -> str:
        if len(self._roles) > 10_000:  # JSON rows may each have keys of their own.
            self._roles.clear()
        return self._roles.setdefault(column, self._role(column))

    def _conversation(
        self, parts: dict[str, Any], context: dict[str, Any], metadata: dict[str, Any]
    ) -> TaskContent:
        column, prompt, golden = self.columns.prompt, parts.get("prompt"), parts.get("golden")
        if (
            isinstance(golden, list)
            and len(golden) == 1
            and plain(self.columns.golden or "") == "ideal"
        ):
            golden = golden[0]
        golden = text_of(golden)
        is_text = isinstance(prompt, str) and not (self.is_own or self.check)
        if earlier := conversation_in(prompt, column, is_text=is_text) or []:
            if earlier[-1]["role"] == "assistant":  # As in a file for fine-tuning.
                answer = earlier.pop()["content"]
                if golden.strip():
                    metadata.setdefault("response", answer)
                golden = golden if golden.strip() else answer
            if not earlier or earlier[-1]["role"] != "user":
                raise RowError(column, "The conversation needs a message from the user at its end.")
            prompt = earlier.pop()["content"]
        text = text_of(prompt)
        if not text or text.isspace():
            raise RowError(column, "The prompt is empty.")
        has_golden = golden and (self.is_own or not golden.isspace())
        return TaskContent(text, golden if has_golden else None, "", earlier, context, metadata)

    def _with_assertions(self, task: TaskContent, row: Row, assertions: list[Any]) -> TaskContent:
        promptfoo.refuse_files(task.context | {self.columns.prompt: task.prompt})
        inputs = task.context
        if self.columns.prompt != promptfoo.PROMPT:
            inputs = {self.columns.prompt: task.prompt} | inputs
        criteria, golden, lost = promptfoo.convert(assertions, inputs, task.golden)
        if lost:
            self._unconverted_rows += 1
            if self._unconverted_rows <= PROBLEMS_LISTED:
                self._unconverted.append(
                    f"{row.place}: no criterion here equals the assertion "
                    f"{', '.join(lost)}. It was left out."
                )
        return task._replace(golden=golden, context=inputs, criteria=criteria)

    def _with_files(self, task: TaskContent, parts: dict[str, Any]) -> TaskContent:
        for side in filter(parts.get, FILE_SIDES):
            files = [self._zipped_file(side, path) for path in paths_in(parts[side])]
            try:
                check_files(files)
            except ValidationError as error:
                raise RowError(side, error.messages[0]) from None
            task = task.with_files(side, files)
        return task

    def _zipped_file(self, column: str, path: str) -> FileRef:
        def take(member: ZipInfo, stream: IO[bytes]) -> FileRef:
            stored_files.check_size(path, member.file_size)
            if not self.stores_files:
                return {"id": f"{member.CRC:x}", "name": path, "size": member.file_size}
            if member not in self._stored:
                self._stored[member] = stored_files.store(self.workspace_id, path, stream)
            return self._stored[member]

        assert self.opened.archive
        found: FileRef = self.opened.archive.read(column, path, take)
        return found | {"name": stored_files.file_name(path)}

    def _own_file(self, file: FileRef) -> FileRef:
        path = posixpath.join(own_format.FOLDER, file["id"])
        if self.opened.archive and self.opened.archive.find(path):
            return self._zipped_file(own_format.EXTRA, path) | {
                "name": stored_files.file_name(file["name"])
            }
        if found := stored_files.reuse(self.workspace_id, UUID(file["id"]), file["name"]):
            return found
        raise RowError(
            own_format.EXTRA, f"“{file['name'][:80]}” is not in this workspace. Export a zip."
        )
