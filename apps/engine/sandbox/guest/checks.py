"""Calls a criterion's `check` and reads its verdict."""

import reprlib
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

from . import source

Verdict = tuple[bool | float | None, str]


class Task(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"task has no {name!r}; it has {', '.join(self)}")


def run_check(
    code: str, answer: str, fields: dict[str, Any], files: dict[str, list[str]]
) -> Verdict:
    task = Task(fields)
    for folder in ("input", "expected", "output"):
        task[f"{folder}_files"] = {name: Path("/", folder, name) for name in files.get(folder, ())}
    module = ModuleType("criterion")
    try:
        source.execute(code, "check.py", module)
        if not callable(check := vars(module).get("check")):
            return None, "The code must define check(answer, task)."
        try:
            result = check(answer, task)
        except AssertionError as error:
            return False, str(error) or source.failing_line(error)
        return _verdict(result)
    except MemoryError:
        raise
    except BaseException as error:
        return None, source.describe(error)


def _verdict(result: object) -> Verdict:
    value, reason = result, None
    if isinstance(result, tuple | list) and len(result) == 2:
        value, reason = result
    text = "" if reason is None else str(reason)
    if isinstance(value, bool):
        return value, text
    if isinstance(value, Real | Decimal):
        with suppress(OverflowError):
            if 0 <= float(value) <= 1:
                return float(value), text
    return None, (
        f"check returned {reprlib.repr(result)}. It must return True, False or a score "
        "from 0 to 1, alone or paired with a reason."
    )
