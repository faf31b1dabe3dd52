"""Finds PostgreSQL's server programs on this machine, or installs them from conda-forge."""

import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from evals_site.errors import OperatorError
from evals_site.launcher import conda_forge
from evals_site.launcher.processes import run_as

OLDEST_MAJOR = 15
INSTALLED_MAJOR = 17
USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)


def find_programs(*, major: int | None, account: pwd.struct_passwd | None) -> Path:
    """The folder that holds `postgres` and `initdb`. An existing cluster names its `major`."""
    for folder in _candidates():
        found = _major_version(folder, account)
        if found == major if major else found >= OLDEST_MAJOR:
            return folder
    try:
        return conda_forge.install("postgresql", major or INSTALLED_MAJOR)
    except OperatorError as error:
        raise OperatorError(
            f"{error} Install it with your package manager, or set DATABASE_URL."
        ) from error


def _candidates() -> Iterator[Path]:
    if os.environ.get("EVALS_POSTGRES") == "conda-forge":
        return
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    for pattern in USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _major_version(folder: Path, account: pwd.struct_passwd | None) -> int:
    """Zero where the database's account cannot run the programs, as under root's home."""
    try:
        banner = subprocess.check_output(
            [folder / "initdb", "--version"], cwd="/", text=True, **run_as(account)
        )
    except (OSError, subprocess.CalledProcessError):
        return 0
    match = re.search(r"\(PostgreSQL\) (\d+)", banner)
    return int(match[1]) if match and (folder / "postgres").exists() else 0
