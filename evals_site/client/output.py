"""A command's JSON document, of any length."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any

from evals_site.client.command import file_errors

HELD_IN_MEMORY = 8 * 1024**2

_encode = json.JSONEncoder(indent=2, ensure_ascii=False).encode


def print_json(document: Any) -> None:
    """An iterator prints as a list, and a function as its result once all before it is read.

    Either may be the document, or one of its values.
    """
    with SpooledTemporaryFile(HELD_IN_MEMORY) as whole:  # So that a failure prints nothing.
        with file_errors("write", "a temporary file"):
            for piece in _pieces(document, "\n"):
                whole.write(piece.encode())
            whole.write(b"\n")
            whole.seek(0)
        with suppress(BrokenPipeError):  # Whoever was reading, such as `head`, has seen enough.
            shutil.copyfileobj(whole, sys.stdout.buffer)
            sys.stdout.flush()


def _pieces(value: Any, margin: str) -> Iterator[str]:
    if isinstance(value, Iterator):
        yield from _enclosed("[]", (("", each) for each in value), margin)
    elif isinstance(value, dict) and any(isinstance(each, Iterator) for each in value.values()):
        yield from _enclosed("{}", ((f"{_encode(k)}: ", each) for k, each in value.items()), margin)
    else:
        yield _encode(value() if callable(value) else value).replace("\n", margin)


def _enclosed(brackets: str, entries: Iterable[tuple[str, Any]], margin: str) -> Iterator[str]:
    lead, inner = brackets[0], margin + "  "
    for label, value in entries:
        yield lead + inner + label
        yield from _pieces(value, inner)
        lead = ","
    yield margin + brackets[1] if lead == "," else brackets
