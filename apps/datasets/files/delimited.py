"""CSV, TSV and their like."""

import csv
from collections.abc import Iterator
from itertools import chain
from typing import Any

from django.core.exceptions import ValidationError

from apps.datasets.files.tables import LONGEST_CELL, IsHeader, Table, grid, header_index

SEPARATORS = ",\t;|"

csv.field_size_limit(LONGEST_CELL)


def _split(line: str, dialect: dict[str, Any]) -> list[str]:
    return next(csv.reader([line[:100_000]], **dialect), [])


def _dialect(line: str, below: list[str], is_header: IsHeader) -> dict[str, Any]:
    """For a header on this line. A name may hold a separator, so the rows below have a say."""

    def fit(dialect: dict[str, Any]) -> tuple[bool, bool, int, int]:
        names = _split(line, dialect)
        rows = csv.reader((each[:100_000] for each in below), **dialect)
        agreeing = sum(len(row) == len(names) for row in rows)
        return len(names) > 1, is_header(names), agreeing, len(names)

    dialects = [
        {"delimiter": each, "skipinitialspace": 0 < line.count(f"{each} ") == line.count(each)}
        for each in SEPARATORS
        if each in line
    ]
    best = max(dialects, key=fit, default={})
    return best if len(_split(line, best)) > 1 else {}  # A single column has no separator.


def read(opening: list[str], rest: Iterator[str], is_header: IsHeader) -> Table:
    dialects = [_dialect(line, opening[at + 1 :], is_header) for at, line in enumerate(opening)]
    start = header_index(list(map(_split, opening, dialects)), is_header)
    dialect = dialects[start]
    reader = csv.reader(chain(opening[start:], rest), strict=True, **dialect)
    try:
        header = next(reader)
    except csv.Error as error:
        raise ValidationError(f"The header on line {start + 1}: {_cause(error)}") from None

    is_fenced = any(line.startswith("```") for line in opening[:start])  # Pasted from a chat.

    def records() -> Iterator[tuple[int, list[str], str]]:
        line = start + reader.line_num + 1
        try:
            for cells in reader:
                if not (is_fenced and cells == ["```"]):
                    yield line, cells, ""
                line = start + reader.line_num + 1
        except csv.Error as error:
            # Where the next row starts is now anyone's guess, so this row cannot be skipped.
            yield line, [], _cause(error)
            raise ValidationError("Reading stopped there.") from None

    advice = f"Put quotes around text that holds “{reader.dialect.delimiter}”."
    is_titled = any(line.strip() for line in opening[:start])
    return grid(header, records(), line=start + 1 if is_titled else 1, advice=advice)


def _cause(error: csv.Error) -> str:
    message = str(error)
    if "field limit" in message:
        return "A cell is over the limit of 10 MiB. Is a closing quote missing?"
    if "end of data" in message:
        return "A quote is opened and never closed."
    if "expected after" in message:
        return 'Text follows a closing quote. Quote the whole cell, and write a quote in it as "".'
    return message
