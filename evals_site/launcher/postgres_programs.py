"""Finds PostgreSQL's server programs on this machine, or installs them from conda-forge."""

import asyncio
import fcntl
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from evals_site.launcher.data_folder import LaunchError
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
    return _install(major or INSTALLED_MAJOR)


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


def _install(major: int) -> Path:
    # The programs hold no secret, and under root another account must be able to run them.
    cache = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
    prefix = cache("evals-site") / f"postgresql-{major}"
    umask = os.umask(0o022)
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with (prefix / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "installed").exists():
                print(f"Installing PostgreSQL {major} from conda-forge, once.", file=sys.stderr)
                # In a process of its own, since the installer's threads and memory would stay.
                command = [sys.executable, "-m", __name__, str(major), str(prefix)]
                subprocess.run(command, check=True)
                (prefix / "installed").touch()
    except (OSError, subprocess.CalledProcessError) as error:
        raise LaunchError(
            f"PostgreSQL {major} is not on this machine and could not be installed in {prefix}. "
            "Install it with your package manager, or set DATABASE_URL."
        ) from error
    finally:
        os.umask(umask)
    return prefix / "bin"


async def _download(major: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(_download(*sys.argv[1:]))
    os._exit(0)  # The installer's native threads can crash the interpreter's own shutdown.
