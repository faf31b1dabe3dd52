"""The folders on the host that a call sees."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .messages import SCRATCH_DEPTH, SCRATCH_FILES, Folders


def write(root: Path, folders: Folders) -> None:
    for name, files in folders.items():
        folder = _inside(root, name)
        folder.mkdir()
        _write_files(folder, files)


def _write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = _inside(folder, name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise ValueError(f"{name!r}: {error.strerror}") from error


def _inside(folder: Path, name: str) -> Path:
    if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
        raise ValueError(f"{name!r} is not a name inside a folder")
    return folder / name


def read(folder: Path) -> dict[str, bytes]:
    paths = sorted(path for path, status in _walk(folder) if stat.S_ISREG(status.st_mode))
    return {str(Path(path).relative_to(folder)): Path(path).read_bytes() for path in paths}


def overfull(folders: list[Path], allowed_bytes: int) -> bool:
    count = 0
    for folder in folders:
        deepest = str(folder).count("/") + SCRATCH_DEPTH
        try:
            for path, status in _walk(folder):
                count += 1
                allowed_bytes -= status.st_size if stat.S_ISREG(status.st_mode) else 0
                if count > SCRATCH_FILES or allowed_bytes < 0 or path.count("/") > deepest:
                    return True
        except OSError:
            return True  # What cannot be measured, such as too long a path, cannot be allowed.
    return allowed_bytes < 0


def unlinked_bytes() -> int:
    """The size of files that are open but have no name, as `tempfile.TemporaryFile`'s are."""
    total = 0
    for descriptor in Path("/dev/fd").iterdir():
        with suppress(OSError):
            status = os.fstat(int(descriptor.name))
            if stat.S_ISREG(status.st_mode) and not status.st_nlink:
                total += status.st_size
    return total


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Follows no links, and allows for a guest that is still moving and removing files."""
    pending = [str(folder)]
    while pending:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError, NotADirectoryError):
                    status = entry.stat(follow_symlinks=False)
                    yield entry.path, status
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(entry.path)


def remove(folder: Path) -> None:
    with suppress(OSError):
        return folder.rmdir()
    try:
        shutil.rmtree(folder, ignore_errors=True)
    except RecursionError:
        subprocess.run(["rm", "-rf", "--", folder], check=False)
    return None
