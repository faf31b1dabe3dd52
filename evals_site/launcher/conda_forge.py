"""Installs a program from conda-forge in the cache folder, once."""

import asyncio
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import platformdirs

from evals_site.errors import OperatorError


def install(package: str, major: int) -> Path:
    """The folder that holds its programs."""
    # The programs hold no secret, and under root another account must be able to run them.
    cache = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
    prefix = cache("evals-site") / f"{package}-{major}"
    umask = os.umask(0o022)
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with (prefix / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "installed").exists():
                print(f"Installing {package} {major} from conda-forge, once.", file=sys.stderr)
                # In a process of its own, since the installer's threads and memory would stay.
                command = [sys.executable, "-m", __name__, f"{package} {major}.*", str(prefix)]
                subprocess.run(command, check=True)
                (prefix / "installed").touch()
    except (OSError, subprocess.CalledProcessError) as error:
        raise OperatorError(f"{package} {major} could not be installed in {prefix}.") from error
    finally:
        os.umask(umask)
    return prefix / "bin"


async def _download(wanted: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [wanted], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(_download(*sys.argv[1:]))
    os._exit(0)  # The installer's native threads can crash the interpreter's own shutdown.
