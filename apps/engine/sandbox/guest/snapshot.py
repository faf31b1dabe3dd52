"""Runs once, at build time. Every instance starts from the memory that this leaves."""

import gc
import importlib
import mimetypes
import os
import pkgutil
import sys
import tempfile
import warnings
from contextlib import suppress

from . import event_loop

# These act when imported, or need a screen, a terminal or other processes.
LEFT_OUT = {
    *("__main__", "__phello__", "_pyrepl", "antigravity", "curses", "ensurepip", "idlelib"),
    *("pydoc_data", "test", "this", "tkinter", "turtle", "turtledemo", "venv"),
}


def fill(libraries: list[str]) -> None:
    """Imports all that can be imported: an instance has no library files to import from."""
    with warnings.catch_warnings(action="ignore"):
        for name in libraries:
            importlib.import_module(name)  # Unlike the rest, these must not fail quietly.
        for name in (*sorted(sys.stdlib_module_names), *libraries):
            _import_tree(name)
        with suppress(Exception):
            sys.modules["sysconfig"].get_config_vars()
    event_loop.install()
    mimetypes.init()
    tempfile.tempdir = "/tmp"
    os.environ.clear()
    sys.dont_write_bytecode = True
    # A collection would write to every object, and so copy the whole snapshot for that call.
    gc.collect()
    gc.freeze()


def _import_tree(name: str) -> None:
    if name.rpartition(".")[2] in LEFT_OUT:
        return
    try:
        module = importlib.import_module(name)
    except Exception:
        return  # It needs something that WASI lacks.
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        _import_tree(f"{name}.{found.name}")
