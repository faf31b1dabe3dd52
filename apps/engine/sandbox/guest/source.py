"""Runs the user's source, and reports failures in terms of it."""

import linecache
import sys
import traceback
from collections import deque
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any

HARNESS = __file__.rpartition("/")[0]
TRACEBACK_CHARACTERS = 16_000

_compiled: deque[str | bytes] = deque(maxlen=50)


def execute(code: str, filename: str, module: ModuleType) -> None:
    sys.modules[module.__name__] = module  # dataclasses, pickle and unittest look it up.
    sys.argv = [filename]
    _remember(filename, code)
    compiled = compile(code, filename, "exec", dont_inherit=True)
    sys.addaudithook(_note_compiled)
    exec(compiled, vars(module))


def describe(error: BaseException) -> str:
    """The traceback, without the harness's frames."""
    _recall_executed_string(error)
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(HARNESS)]
    text = "".join(summary.format()).rstrip()
    if len(text) > TRACEBACK_CHARACTERS:
        half = TRACEBACK_CHARACTERS // 2
        return f"{text[:half]}\n[Cut.]\n{text[-half:]}"
    return text


def failing_line(error: BaseException) -> str:
    _recall_executed_string(error)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and frame.lineno:
            lines = linecache.getlines(frame.filename)[frame.lineno - 1 : frame.end_lineno]
            return " ".join(line.strip() for line in lines)
    return "An assertion failed."


def _remember(filename: str, code: str) -> None:
    lines = [f"{line}\n" for line in code.replace("\r\n", "\n").split("\n")]
    linecache.cache[filename] = (len(code), None, lines, filename)


def _note_compiled(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "compile" and arguments[1] == "<string>" and isinstance(arguments[0], str | bytes):
        _compiled.append(arguments[0])


def _recall_executed_string(error: BaseException) -> None:
    """Python forgets a string given to `exec`, which is how checks run an answer's tests."""
    codes = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
    wanted = {code for code in codes if code.co_filename == "<string>"}
    for source in reversed(list(_compiled) if wanted else []):
        with suppress(SyntaxError, ValueError):
            if wanted <= _nested(compile(source, "<string>", "exec", dont_inherit=True)):
                _remember("<string>", source if isinstance(source, str) else source.decode())
                return


def _nested(code: CodeType) -> set[CodeType]:
    return {code}.union(*(_nested(item) for item in code.co_consts if isinstance(item, CodeType)))
