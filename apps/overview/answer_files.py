"""Reads a file of recorded answers."""

from collections.abc import Iterable, Sequence
from typing import IO
from uuid import UUID

from django.core.exceptions import ValidationError

from apps.agents.recorded import store_answers
from apps.agents.specs import Recorded
from apps.core.stored_files import check_size
from apps.datasets.files.cells import conversation_in, text_of
from apps.datasets.files.columns import PROMPT_NAMES, ColumnChoice, plain
from apps.datasets.files.opening import open_file
from apps.datasets.files.tables import Row, RowError

ANSWER_NAMES = ("response", "answer", "output", "completion")
ID_NAMES = ("id", "taskid")
NEEDED = (
    "A file of answers needs a column “id” or “prompt”, "
    "and one named response, answer, output or completion."
)


class AnswerColumns(ColumnChoice):
    def names_a_prompt(self, cells: Sequence[str]) -> bool:
        """The readers find the header by this, and such a file may have no prompts."""
        return _column(ANSWER_NAMES, cells) is not None


def read_answers(workspace_id: UUID, name: str, file: IO[bytes]) -> Recorded:
    by_key: dict[str, str] = {}
    by_prompt: dict[str, str] = {}
    without_id: set[str] = set()
    ambiguous: set[str] = set()
    size = 0
    with open_file(file, AnswerColumns()) as opened:
        if (column := _column(ANSWER_NAMES, opened.table.columns)) is None:
            raise ValidationError(NEEDED)
        for row in opened.table.rows:
            key, prompt = _task_of(row, is_text=opened.table.is_grid)
            if row.cells.get(column) is None:
                continue
            answer = text_of(row.cells[column])
            check_size(name, size := size + len(key) + len(prompt) + len(answer))
            if key and by_key.setdefault(key, answer) != answer:
                raise ValidationError(f"{row.place} has a second answer for the id “{key[:60]}”.")
            if not key:
                without_id.add(prompt)
            if prompt and by_prompt.setdefault(prompt, answer) != answer:
                ambiguous.add(prompt)
            if prompt in ambiguous and prompt in without_id:
                raise ValidationError(
                    f"{row.place} has a second answer for the prompt “{prompt[:60]}”. "
                    "Keep one, or tell them apart by id."
                )
    if not (by_key or by_prompt):
        raise ValidationError("The file has no answers.")
    sure = {prompt: answer for prompt, answer in by_prompt.items() if prompt not in ambiguous}
    return store_answers(workspace_id, name, by_key=by_key, by_prompt=sure)


def _column(names: Sequence[str], columns: Iterable[str]) -> str | None:
    found = {plain(column): column for column in columns}
    return next((found[name] for name in names if name in found), None)


def _task_of(row: Row, *, is_text: bool) -> tuple[str, str]:
    if row.problem:
        raise ValidationError(f"{row.place}: {row.problem}")
    key = text_of(row.cells.get(_column(ID_NAMES, row.cells) or "id")).strip()
    column = _column(PROMPT_NAMES, row.cells) or "prompt"
    cell = row.cells.get(column, "")
    try:
        conversation = conversation_in(cell, column, is_text=is_text and isinstance(cell, str))
    except RowError as error:
        raise ValidationError(f"{row.place}{error}") from None
    prompt = (conversation[-1]["content"] if conversation else text_of(cell)).strip()
    if not (key or prompt):
        raise ValidationError(f"{row.place} does not say which task it answers. {NEEDED}")
    return key, prompt
