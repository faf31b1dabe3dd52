"""JSON Lines, a JSON array, or objects one after another, each read as a stream."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from django.core.exceptions import ValidationError

from apps.core.text import counted, is_too_deep, storable_json
from apps.datasets.files.columns import VAGUE_PROMPT_NAMES, plain
from apps.datasets.files.tables import IsHeader, Row, Table

LONGEST_ROW = 32 * 1024**2
KEYS_WITHIN_ROWS = 1000
NOT_DATA = ("```", "//", "#")  # What editors and chat assistants put around JSON.
BETWEEN_VALUES = re.compile(r"(?:[\s,]|(?:```|//|#)[^\n]*\n)*")


class TypedFloat(float):
    """A JSON number that remembers its spelling: as an expected answer, 1.50 is not 1.5."""

    typed: str

    def __new__(cls, typed: str) -> "TypedFloat":
        number = super().__new__(cls, typed)
        if number in (float("inf"), float("-inf")):
            raise ValueError(f"the number {typed} is too large")
        number.typed = typed
        return number


# NaN is how pandas writes an empty cell.
DECODER = json.JSONDecoder(parse_float=TypedFloat, parse_constant=lambda _: None, strict=False)


def _row(number: int, line: int, value: Any, text: str) -> Row:
    if not isinstance(value, dict):
        return Row(number, line, {}, "Expected an object, {…}.")
    if is_too_deep(value, text):
        return Row(number, line, {}, "It is nested over the limit of 64 deep.")
    return Row(number, line, storable_json(value) if "\\u" in text else value)


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return (
            f"This is not valid JSON: {error.msg.removesuffix(' at')} at character {error.colno}."
        )
    return f"This JSON cannot be read: {error}."


def line_rows(lines: Iterable[str]) -> Iterator[Row]:
    stripped = ((at, line.strip().lstrip("\ufeff")) for at, line in enumerate(lines, 1))
    filled = ((at, line) for at, line in stripped if line and not line.startswith(NOT_DATA))
    for number, (at, line) in enumerate(filled, 1):
        try:
            if len(line) > LONGEST_ROW:
                raise ValueError("it is over the limit of 32 MiB")
            yield _row(number, at, DECODER.decode(line.removesuffix(",")), line)
        except (ValueError, RecursionError) as error:
            yield Row(number, at, {}, _cause(error))


def value_rows(pieces: Iterator[str]) -> Iterator[Row]:
    """The items of arrays, and any objects outside one. It holds little more than one at a time."""
    text, at, line, number, is_in_array, is_last = "", 0, 1, 0, False, False

    def read_more() -> None:
        nonlocal text, at, is_last
        parts, size = [text[at:]], 0
        while size <= len(parts[0]) + 65_536 and not is_last:
            parts.append(next(pieces, ""))
            size, is_last = size + len(parts[-1]), not parts[-1]
        text, at = "".join(parts), 0

    while True:
        start = BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        if len(text) - at < 1024 and not is_last:
            read_more()
        elif at == len(text) or text[at:] == "```":
            break
        elif text[at] == "]["[not is_in_array]:
            is_in_array, at = not is_in_array, at + 1
        else:
            try:
                value, end = DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                if (
                    isinstance(error, json.JSONDecodeError)
                    and not is_last
                    and len(text) - at <= LONGEST_ROW
                ):
                    read_more()
                    continue
                where = line + text.count("\n", at, getattr(error, "pos", at))
                problem = (
                    _cause(error)
                    if is_last or len(text) - at <= LONGEST_ROW
                    else "It is not valid JSON, or is over the limit of 32 MiB."
                )
                yield Row(number + 1, where, {}, problem)
                raise ValidationError("Reading stopped there.") from None
            number += 1
            yield _row(number, line, value, text[at:end])
            line, at = line + text.count("\n", at, end), end
    if is_in_array:
        raise ValidationError(
            f"The file ends after row {number:,} with no closing ]. Was it cut short?"
        )


def _rows_within(whole: dict[str, Any], is_header: IsHeader) -> list[Any] | None:
    """The rows of a table written as one object. None if that object is itself a row."""
    if "tests" in whole or "vars" in whole or "_evals" in whole:
        return None
    names, data = whole.get("columns"), whole.get("data")
    if isinstance(names, list) and isinstance(data, list):  # pandas' orient="split"
        if not all(isinstance(each, list) and len(each) == len(names) for each in data):
            raise ValidationError("Each row of “data” needs one value for each of “columns”.")
        return [dict(zip(map(str, names), each, strict=True)) for each in data]
    if not (prompts := [key for key in whole if is_header([key])]):
        if wrapped := _wrapped_rows(whole, is_header):
            return wrapped
        if not (prompts := [key for key in whole if plain(key) in VAGUE_PROMPT_NAMES]):
            return None
    name = prompts[0]
    held = whole[name]
    if isinstance(held, dict) and held:
        return _rows_by_label(whole, held)
    if not isinstance(held, list) or not held or _is_message(held[0]):
        return None
    if isinstance(held[0], dict):  # As {"questions": [{"question": …}]}
        has_parts = "type" in held[0] and not is_header(list(held[0]))
        return None if has_parts else held
    if plain(name) == "turns":  # Those of one conversation.
        return None
    lists = {key: each for key, each in whole.items() if isinstance(each, list)}
    for key, each in lists.items():
        if len(each) != len(held):
            raise ValidationError(
                f"“{name[:60]}” lists {counted(len(held), 'value')} but “{key[:60]}” lists "
                f"{len(each):,}. Give each task one value in every list."
            )
    return [
        {key: each[at] if key in lists else each for key, each in whole.items()}
        for at in range(len(held))
    ]


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and bool({"role", "from"} & value.keys())


def _rows_by_label(whole: dict[str, Any], prompts: dict[str, Any]) -> list[Any] | None:
    """pandas' default: each column is an object, keyed by the rows' numbers."""
    columns = {key: each for key, each in whole.items() if isinstance(each, dict)}
    if all(map(str.isdecimal, prompts)):
        return [{key: each.get(label) for key, each in columns.items()} for label in prompts]
    if len(whole) == len(columns) > 1 and all(c.keys() == prompts.keys() for c in columns.values()):
        raise ValidationError(
            "This object could be one task, or columns of tasks. Put [ ] around one task, "
            'or save a table with orient="records".'
        )
    return None


def _wrapped_rows(whole: dict[str, Any], is_header: IsHeader) -> list[Any] | None:
    values = list(whole.values())
    if values and all(isinstance(each, dict) and is_header(list(each)) for each in values):
        return [{"id": label} | each for label, each in whole.items()]  # pandas' orient="index"
    lists = {
        key: each
        for key, each in whole.items()
        if isinstance(each, list) and each and isinstance(each[0], dict)
    }
    fitting = [key for key, each in lists.items() if is_header(list(each[0]))] or list(lists)
    if len(fitting) > 1:
        named = ", ".join(f"“{key[:40]}”" for key in fitting[:20])
        raise ValidationError(f"Several lists could hold the tasks: {named}. Keep one in the file.")
    return lists[fitting[0]] if fitting else None  # As {"data": […]}


def as_table(rows: Iterator[Row], is_header: IsHeader, *, is_array: bool = False) -> Table:
    opening: list[Row] = []
    try:
        for row in islice(rows, KEYS_WITHIN_ROWS):
            opening.append(row)
    except ValidationError as error:
        raise ValidationError(
            [*(f"{r.place}: {r.problem}" for r in opening if r.problem), *error.messages]
        ) from None
    is_row = len(opening) != 1 or (is_array and is_header(list(opening[0].cells)))
    if not is_row and (inner := _rows_within(opening[0].cells, is_header)):
        opening = [_row(number, number, each, "") for number, each in enumerate(inner, 1)]
    columns: dict[str, str] = {}
    for row in opening:
        for key in row.cells:
            columns.setdefault(plain(key), key)
    if not columns:
        first = next((row for row in opening if row.problem), None)
        raise ValidationError(
            f"{first.place}: {first.problem}" if first else "The file has no rows."
        )
    return Table(list(columns.values()), chain(opening, rows), is_grid=False)
