"""Runs a script as `python script.py` would."""

import atexit
import gc
import io
from contextlib import suppress
from types import ModuleType

from . import source


def run_script(code: str) -> str:
    """Returns the error, if there is one."""
    module = ModuleType("__main__")
    module.__file__ = "script.py"
    failure = ""
    try:
        source.execute(code, "script.py", module)
    except MemoryError:
        raise
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            failure = source.describe(error)
    _shut_down(module)
    return failure


def _shut_down(module: ModuleType) -> None:
    """The interpreter is dropped, never finalized, which would lose writes to unclosed files."""
    atexit._run_exitfuncs()
    for item in gc.get_objects():
        if issubclass(type(item), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with suppress(OSError, ValueError):
                item.flush()
    vars(module).clear()
    gc.collect()
