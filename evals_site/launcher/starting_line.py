"""Lets the web server and the worker load their code while the database is still being prepared."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

VARIABLE = "EVALS_STARTING_LINE"


@contextmanager
def held(file: Path) -> Iterator[None]:
    with file.open("w") as line:
        fcntl.flock(line, fcntl.LOCK_EX)
        yield


def wait() -> None:
    """Returns at once in a process that `up` did not start."""
    if file := os.environ.get(VARIABLE):
        with Path(file).open() as line:
            fcntl.flock(line, fcntl.LOCK_SH)
