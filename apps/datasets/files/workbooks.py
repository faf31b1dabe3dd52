"""Excel workbooks. A cell is read as the text that was typed into it."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice, repeat
from typing import IO, Any
from zipfile import ZipFile

from django.core.exceptions import ValidationError

from apps.core.text import storable
from apps.datasets.files.tables import (
    HEADER_WITHIN_LINES,
    BrokenCell,
    IsHeader,
    Table,
    grid,
    header_index,
)

NUMBER_FORMAT = re.compile(
    r"(?P<before>[^#0?]*)(?P<whole>[#0,]+)(?:\.(?P<places>[0#]*))?(?P<after>[^#0?]*)"
)
# Padding, colours and quotes in a format. `[$€-407]` keeps its sign.
FORMAT_MARKS = re.compile(r"[_*].|\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]|[\\\"]")
FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)["']""")
# A percent sign that is quoted or escaped is only shown, and does not multiply.
LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
NO_RESULT = "is a formula with no saved result. Open the workbook in a spreadsheet and save it."
Record = tuple[int, list[str], str]


def read(file: IO[bytes], is_header: IsHeader, wanted: str | None) -> Table:
    import openpyxl

    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        # A program that writes formulas without working them out leaves their cells empty.
        formulas = openpyxl.load_workbook(file, read_only=True) if _has_formulas(file) else None
    except Exception as error:  # It raises nearly anything on a damaged file.
        raise _damaged(error) from None
    sheets = {}
    for sheet in book.worksheets:
        records = _records(sheet, formulas and formulas[sheet.title], is_header)
        opening = list(islice(records, HEADER_WITHIN_LINES))
        if opening and (sheet.sheet_state == "visible" or sheet.title == wanted):
            sheets[sheet.title] = (
                opening,
                header_index([cells for _, cells, _ in opening], is_header),
                records,
            )
    fitting = [name for name, (opening, at, _) in sheets.items() if is_header(opening[at][1])]
    name = _chosen(list(sheets), fitting, wanted)
    opening, at, rest = sheets[name]
    line, header, _ = opening[at]
    advice = "Give each column a name."
    table = grid(header, chain(opening[at + 1 :], rest), line=line if at else 1, advice=advice)
    table.sheets, table.sheet = list(sheets), name
    table.notes += [f"Only the sheet “{name}” was read."] * (len(sheets) > 1)
    return table


class SheetError(ValidationError):
    def __init__(self, problem: str, sheets: list[str]) -> None:
        listed = ", ".join(f"“{name}”" for name in sheets)
        super().__init__({"sheet": f"{problem} Choose one of {listed} (--sheet)."})
        self.sheets = sheets


def _chosen(sheets: list[str], fitting: list[str], wanted: str | None) -> str:
    if not sheets:
        raise ValidationError("The workbook is empty.")
    if wanted:
        for name in sheets:
            if name.casefold() == wanted.casefold():
                return name
        raise SheetError(f"The workbook has no sheet “{wanted}”.", sheets)
    if len(fitting) > 1:
        raise SheetError("Several sheets hold tasks.", fitting)
    return (fitting or sheets)[0]


def _damaged(error: Exception) -> ValidationError:
    return ValidationError(f"The workbook is damaged ({type(error).__name__}). Save it again.")


def _has_formulas(file: IO[bytes]) -> bool:
    with ZipFile(file) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                tail = b""
                while chunk := sheet.read(1024**2):
                    if FORMULA.search(tail + chunk):
                        return True
                    tail = chunk[-16:]
    return False


class _Merged:
    """A cell merged down several rows belongs to each of them, though only the top one has it."""

    def __init__(self, sheet: Any) -> None:
        from openpyxl.utils import column_index_from_string

        self.starting: dict[int, set[tuple[int, int]]] = {}
        self.open: dict[int, tuple[int, str]] = {}
        # The ranges follow the rows, and openpyxl does not give them for a streamed sheet.
        with sheet._get_source() as source:
            tail = b""
            while chunk := source.read(1024**2):
                for column, top, bottom in MERGE.findall(tail + chunk):
                    at = column_index_from_string(column.decode()) - 1
                    self.starting.setdefault(int(top), set()).add((at, int(bottom)))
                tail = chunk[-128:]

    def fill(self, line: int, cells: list[str], is_header: IsHeader) -> None:
        self.open = {at: span for at, span in self.open.items() if span[0] >= line}
        for at, (_, text) in self.open.items():
            cells += [""] * (at + 1 - len(cells))
            cells[at] = text
        for at, bottom in self.starting.pop(line, ()):
            if at < len(cells) and not is_header([cells[at]]):  # A tall header is no prompt.
                self.open[at] = (bottom, cells[at])


def _records(sheet: Any, formulas: Any, is_header: IsHeader) -> Iterator[Record]:
    for each in filter(None, (sheet, formulas)):
        each.reset_dimensions()  # Some programs state a size that leaves rows out.
    written = formulas.iter_rows() if formulas else repeat(())
    width = 0
    try:
        merged = _Merged(sheet)
        for line, (row, as_written) in enumerate(zip(sheet.iter_rows(), written, strict=False), 1):
            cells = [_text(cell) for cell in row]
            for at, (cell, formula) in enumerate(zip(row, as_written, strict=False)):
                if formula.data_type == "f" and cell.value is None and cell.data_type != "str":
                    cells[at] = BrokenCell(
                        storable(str(getattr(formula.value, "text", formula.value))),
                        f"Cell {formula.coordinate} {NO_RESULT}",
                    )
            is_filled = any(map(str.strip, cells))
            merged.fill(line, cells, is_header)
            if is_filled:
                width = max(width, len(cells))
                yield line, cells + [""] * (width - len(cells)), ""
    except Exception as error:
        raise _damaged(error) from None


def _text(cell: Any) -> str:
    match value := cell.value:
        case _ if cell.data_type == "e":
            return BrokenCell(str(value), f"Cell {cell.coordinate} holds the error {value}.")
        case str():
            from openpyxl.utils.escape import unescape

            return storable(unescape(value) if "_x" in value else value)
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(
                Decimal(f"{value:.15g}" if isinstance(value, float) else value), cell.number_format
            )
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case date() | time() | timedelta():
            return str(value)
    return ""


def _number(value: Decimal, number_format: str) -> str:
    """As it is shown (007, 1.50, 15%, $1,200.00), but never with fewer digits than it has."""
    section = number_format.partition(";")[0]
    shape = NUMBER_FORMAT.fullmatch(FORMAT_MARKS.sub(r"\1", section))
    if not shape:
        return f"{value:f}"
    size = (abs(value) * (100 if "%" in LITERALS.sub("", section) else 1)).normalize()
    whole, _, places = f"{size:{',' if ',' in shape['whole'] else ''}f}".partition(".")
    places = places.ljust((shape["places"] or "").count("0"), "0")
    digits = whole.zfill(shape["whole"].count("0")) + (f".{places}" if places else "")
    return f"{'-' * (value < 0)}{shape['before']}{digits}{shape['after']}".strip()
