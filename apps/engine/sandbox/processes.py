"""Starts this package's modules as processes that inherit none of the site's secrets."""

import os
import sys
from pathlib import Path


def command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", f"{__package__}.{module}", *map(str, arguments)]


def clean_environment() -> dict[str, str]:
    paths = [str(Path(__file__).parents[3]), *filter(None, sys.path)]
    environment = {
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in paths),
        "PYTHONUTF8": "1",
    }
    # Some builds of Python cannot start without it.
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        environment["LD_LIBRARY_PATH"] = libraries
    return environment
