"""A file's bytes as named columns and numbered rows, read as a stream."""

import codecs
import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import chardet
from django.core.exceptions import ValidationError

from apps.core.text import storable, storable_json
from apps.datasets.files.columns import plain

LONGEST_CELL = 10 * 1024**2
LONGEST_LINE = 32 * 1024**2
SAMPLE_BYTES = 1024**2
HEADER_WITHIN_LINES = 30
KEYS_WITHIN_ROWS = 1000
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")

csv.field_size_limit(LONGEST_CELL)


class Row(NamedTuple):
    number: int  # From 1, after the header, without blank rows.
    line: int
    cells: dict[str, Any]
    problem: str = ""

    @property
    def place(self) -> str:
        return f"Row {self.number:,}" + (f" (line {self.line:,})" * (self.line != self.number))


@dataclass
class Table:
    columns: list[str]
    rows: Iterator[Row]
    # True where every row has every column, so that a missing cell means a broken row.
    is_grid: bool
    notes: list[str] = field(default_factory=list)


class TypedFloat(float):
    """A JSON number that remembers its spelling: as an expected answer, 1.50 is not 1.5."""

    typed: str

    def __new__(cls, typed: str) -> "TypedFloat":
        number = super().__new__(cls, typed)
        if number in (float("inf"), float("-inf")):
            raise ValueError(f"the number {typed} is too large")
        number.typed = typed
        return number


def read_table(file: IO[bytes], *, is_header: Callable[[Sequence[str]], bool]) -> Table:
    lines = _lines(file)
    opening = list(islice(lines, HEADER_WITHIN_LINES))
    first = next((line.lstrip() for line in opening if line.strip()), "")
    if not first:
        raise ValidationError("The file is empty.")
    if first.startswith("{"):
        return _json_lines(chain(opening, lines))
    return _delimited(opening, lines, is_header)


def _lines(file: IO[bytes]) -> Iterator[str]:
    sample = file.read(SAMPLE_BYTES)
    file.seek(0)
    found = chardet.detect(
        sample.replace(b"\x00", b" ") if sample.count(0) * 8 < len(sample) else sample,
        max_bytes=SAMPLE_BYTES,
        include_encodings=ENCODINGS,
    )
    encoding = found["encoding"] or "utf-8"
    text = io.TextIOWrapper(file, encoding, newline="")
    number = 0
    try:
        while line := text.readline(LONGEST_LINE):
            number += 1
            if len(line) == LONGEST_LINE:
                raise ValidationError(f"Line {number:,} is over the limit of 32 MiB.")
            yield storable(line)
    except UnicodeError:
        raise ValidationError(
            f"After line {number:,} the file is not {codecs.lookup(encoding).name} text. "
            "Save it as CSV or JSONL in UTF-8."
        ) from None
    finally:
        if not file.closed:
            text.detach()


def _json_lines(lines: Iterable[str]) -> Table:
    # NaN is how pandas writes an empty cell.
    decoder = json.JSONDecoder(parse_float=TypedFloat, parse_constant=lambda _: None)

    def rows() -> Iterator[Row]:
        filled = ((at, line) for at, line in enumerate(lines, 1) if not line.isspace())
        for number, (at, line) in enumerate(filled, 1):
            try:
                value = decoder.decode(line)
                value = storable_json(value) if "\\u" in line else value
            except json.JSONDecodeError as error:
                cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
                yield Row(number, at, {}, f"This is not valid JSON: {cause}.")
            except (ValueError, RecursionError) as error:
                yield Row(number, at, {}, f"This JSON cannot be read: {error}.")
            else:
                is_object = isinstance(value, dict)
                yield Row(number, at, value) if is_object else Row(number, at, {}, "Expected {…}.")

    remaining = rows()
    opening = list(islice(remaining, KEYS_WITHIN_ROWS))
    columns: dict[str, str] = {}
    for row in opening:
        for key in row.cells:
            columns.setdefault(plain(key), key)
    if not columns and opening[0].problem:
        raise ValidationError(f"{opening[0].place}: {opening[0].problem}")
    return Table(list(columns.values()), chain(opening, remaining), is_grid=False)


def _dialect(line: str) -> dict[str, Any]:
    try:
        found = csv.Sniffer().sniff(line[:2000], delimiters=",;\t|")
    except csv.Error:
        return {}  # A single column has no separator.
    return {"delimiter": found.delimiter, "skipinitialspace": found.skipinitialspace}


def _delimited(
    opening: list[str], rest: Iterator[str], is_header: Callable[[Sequence[str]], bool]
) -> Table:
    start = _header_line(opening, is_header)
    reader = csv.reader(chain(opening[start:], rest), strict=True, **_dialect(opening[start]))
    try:
        header = [cell.strip() for cell in next(reader)]
    except csv.Error as error:
        raise ValidationError(f"The header on line {start + 1}: {_csv_cause(error)}") from None
    while header and not header[-1]:
        header.pop()
    columns = [name or f"column {index}" for index, name in enumerate(header, 1)]
    seen: set[str] = set()
    for name in columns:
        if plain(name) in seen:
            raise ValidationError(f"The header has two columns named “{name[:60]}”. Rename one.")
        seen.add(plain(name))

    def rows() -> Iterator[Row]:
        number, width = 0, len(columns)
        while True:
            line = start + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                # Where the next row starts is now anyone's guess, so reading stops here.
                place = Row(number + 1, line, {}).place
                raise ValidationError(f"{place}: {_csv_cause(error)}") from None
            if not any(map(str.strip, cells)):
                continue
            number += 1
            problem = ""
            if len(cells) > width and any(map(str.strip, cells[width:])):
                problem = (
                    f"It has {len(cells)} cells but the header has {width}. "
                    f"Put quotes around text that holds “{reader.dialect.delimiter}”."
                )
            yield Row(number, line, dict(zip(columns, cells, strict=False)), problem)

    skipped = any(line.strip() for line in opening[:start])
    notes = [f"The header is on line {start + 1}; what is above it was left out."] * skipped
    return Table(columns, rows(), is_grid=True, notes=notes)


def _header_line(opening: list[str], is_header: Callable[[Sequence[str]], bool]) -> int:
    """The first line that names a prompt column, if only narrower lines stand above it."""
    widths: dict[int, int] = {}
    for index, line in enumerate(opening):
        cells = next(csv.reader([line[:100_000]], **_dialect(line)), [])
        if filled := [cell for cell in cells if cell.strip()]:
            if is_header(filled) and max(widths.values(), default=0) < max(len(filled), 2):
                return index
            widths[index] = len(filled)
    return next((index for index, width in widths.items() if width > 1), min(widths, default=0))


def _csv_cause(error: csv.Error) -> str:
    message = str(error)
    if "field limit" in message:
        return "A cell is over the limit of 10 MiB. Is a closing quote missing?"
    if "end of data" in message:
        return "A quote is opened and never closed."
    if "expected after" in message:
        return 'Text follows a closing quote. Inside a quoted cell, write a quote as "".'
    return message
