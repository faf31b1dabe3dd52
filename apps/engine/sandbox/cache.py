"""Keeps the compiled component in the user's cache folder."""

import fcntl
import functools
import hashlib
import platform
import shutil
import subprocess
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import platformdirs

from . import processes
from .messages import SandboxError

PACKAGE = Path(__file__).parent
GUEST_LIBRARIES = ("defusedxml", "et_xmlfile", "openpyxl", "pypdf")
BUILD_SECONDS = 900
KEEP_SECONDS = 7 * 24 * 3600


def compiled_component() -> Path:
    path = platformdirs.user_cache_path("evals-site") / "sandbox" / f"{_key()}.cwasm"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (path.parent / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not path.exists():
                    _remove_old_builds(path.parent)
                    _build(path)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SandboxError(f"The Python sandbox could not be built: {error}") from error
    return path


@functools.cache
def _key() -> str:
    digest = hashlib.sha256(f"{platform.system()} {platform.machine()}".encode())
    for source in (PACKAGE / "compiler.py", *sorted((PACKAGE / "guest").glob("*.py"))):
        digest.update(source.read_bytes())
    for name in ("componentize-py", "wasmtime", *GUEST_LIBRARIES):
        digest.update(f"{name} {version(name)}".encode())
    return digest.hexdigest()[:24]


def _build(path: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="build-", dir=path.parent) as folder:
        built = Path(folder) / path.name
        result = subprocess.run(
            processes.command("compiler", built, *GUEST_LIBRARIES),
            env=processes.clean_environment() | {"TMPDIR": folder},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=BUILD_SECONDS,
        )
        if result.returncode:
            cause = result.stderr.decode(errors="replace")[:4000] or f"status {result.returncode}"
            raise SandboxError(f"The Python sandbox could not be built: {cause}")
        built.replace(path)


def _remove_old_builds(folder: Path) -> None:
    # Recent builds stay, or two installed versions would keep removing each other's.
    for path in folder.glob("*.cwasm"):
        if time.time() - path.stat().st_mtime > KEEP_SECONDS:
            path.unlink()
    for abandoned in folder.glob("build-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
