"""What every file format is read into: named columns and numbered rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError

from apps.datasets.files.columns import CONTEXT_NAMES, GOLDEN_NAMES, PROMPT_NAMES, plain

LONGEST_CELL = 10 * 1024**2
HEADER_WITHIN_LINES = 30
MOST_COLUMNS = 2000
USUAL_NAMES = frozenset((*PROMPT_NAMES, *GOLDEN_NAMES, *CONTEXT_NAMES, "id"))
IsHeader = Callable[[Sequence[str]], bool]


class Row(NamedTuple):
    number: int  # From 1, after the header, without blank rows.
    line: int
    cells: dict[str, Any]
    problem: str = ""

    @property
    def place(self) -> str:
        return f"Row {self.number:,}" + (f" (line {self.line:,})" * (self.line != self.number))


class BrokenCell(str):
    """A cell's text, such as #DIV/0!, that will do as metadata and as nothing else."""

    problem: str

    def __new__(cls, text: str, problem: str) -> "BrokenCell":
        cell = super().__new__(cls, text)
        cell.problem = problem
        return cell


class RowError(Exception):
    def __init__(self, column: str, message: str) -> None:
        super().__init__(f", column “{column[:60]}”: {message}" if column else f": {message}")


@dataclass
class Table:
    columns: list[str]
    rows: Iterator[Row]
    # True where every cell is text and every row has every column.
    is_grid: bool
    notes: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    sheet: str = ""


def header_index(opening: Sequence[Sequence[str]], is_header: IsHeader) -> int:
    """The first row that names a prompt column, unless a row above it could be the header."""
    rows = {
        index: filled
        for index, row in enumerate(opening)
        if (filled := list(filter(str.strip, row)))
    }
    named: list[int] = []
    widest_above = 0
    for index, filled in rows.items():
        # Data may say "question" too, but hardly beside another column's usual name.
        is_sure = _usual_names(filled) > max(
            [1, *(_usual_names(rows[at]) for at in rows if at < index)]
        )
        if is_header(filled) and (widest_above < max(len(filled), 2) or is_sure):
            is_under_title = is_sure and all(len(rows[at]) <= 2 for at in named)
            named = [index] if is_under_title else [*named, index]
        widest_above = max(widest_above, len(filled))
    # A title of one cell may itself be a column's name, such as "Questions".
    candidates = named or list(rows)
    return next((index for index in candidates if len(rows[index]) > 1), min(candidates, default=0))


def _usual_names(cells: Sequence[str]) -> int:
    return len(USUAL_NAMES.intersection(plain(cell) for cell in cells if len(cell) < 100))


def grid(
    header: Sequence[str], records: Iterable[tuple[int, list[str], str]], *, line: int, advice: str
) -> Table:
    """From a header on some `line`, and each later row's line, cells and problem."""
    names = [cell.strip() for cell in header]
    while names and not names[-1]:
        names.pop()
    if len(names) > MOST_COLUMNS:
        raise ValidationError(f"The header is over the limit of {MOST_COLUMNS:,} columns.")
    columns = [name or f"column {index}" for index, name in enumerate(names, 1)]
    seen: set[str] = set()
    for name in columns:
        if plain(name) in seen:
            raise ValidationError(f"The header has two columns named “{name[:60]}”. Rename one.")
        seen.add(plain(name))
    notes = [f"The header is on line {line}; what is above it was left out."] * (line > 1)
    unnamed = [column for column, name in zip(columns, names, strict=True) if not name]

    def rows() -> Iterator[Row]:
        number, width, whole_header = 0, len(columns), list(header)
        for at, cells, problem in records:
            if not (problem or any(map(str.strip, cells))):
                continue
            if cells == whole_header and width > 1:
                notes.extend(
                    [f"Line {at:,} repeats the header, and was left out."] * (len(notes) < 5)
                )
                continue
            number += 1
            if len(cells) > width and any(map(str.strip, cells[width:])):
                problem = f"It has {len(cells)} cells but the header has {width}. {advice}"
            by_name = dict(zip(columns, cells, strict=False))
            for column in unnamed:
                if not by_name.get(column):
                    by_name.pop(column, None)
            yield Row(number, at, by_name, problem)

    return Table(columns, rows(), is_grid=True, notes=notes)
