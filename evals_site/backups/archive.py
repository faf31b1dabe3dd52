"""A backup: a zip of a manifest, the database's dump and the stored files."""

import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkstemp
from typing import IO, Any

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.utils import timezone

from apps.core import deployment
from evals_site.backups import database
from evals_site.errors import OperatorError

MANIFEST, DUMP, FILES = "manifest.json", "database.dump", "files/"
KEPT_OF_A_KIND = 3


def write(target: Path, *, with_files: bool = True) -> int:
    """It appears whole or not at all, readable only by its owner. Returns the count of files."""
    manifest = {
        "release": settings.RELEASE,
        "createdAt": timezone.now().isoformat(),
        "postgresql": database.major_version(),
        "migrations": sorted(deployment.applied_migrations()),
    }
    with _whole_or_nothing(target) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest))
        with archive.open(DUMP, "w", force_zip64=True) as entry:
            database.dump(entry)
        # After the dump: a file is stored before any row points at it.
        return sum(_add_file(archive, name) for name in _stored_names("")) if with_files else 0


def write_before(event: str) -> Path:
    """The database alone, into the data folder, which keeps the last few for each kind of event."""
    folder = settings.DATA_DIR / "backups"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    target: Path = folder / f"before-{event}-{timezone.now():%Y%m%dT%H%M%S.%f}Z.zip"
    write(target, with_files=False)
    for old in sorted(folder.glob(f"before-{event}-*.zip"))[:-KEPT_OF_A_KIND]:
        old.unlink()
    return target


@contextmanager
def _whole_or_nothing(target: Path) -> Iterator[IO[bytes]]:
    """By renaming a draft: the drives and shares that backups go to often have no hard links."""
    descriptor, draft = mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)


def _stored_names(folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError):
        folders, files = default_storage.listdir(folder)
        yield from (folder + name for name in files if folder + name != deployment.MARKER)
        for inner in folders:
            yield from _stored_names(f"{folder}{inner}/")


def _add_file(archive: zipfile.ZipFile, name: str) -> bool:
    try:
        source = default_storage.open(name)
    except FileNotFoundError:  # An upload whose import has just ended.
        return False
    with source, archive.open(FILES + name, "w", force_zip64=True) as entry:
        shutil.copyfileobj(source, entry)
    return True


@contextmanager
def opened(source: Path) -> Iterator["Backup"]:
    """Reads it all through first, so that damage is found before anything is replaced."""
    try:
        archive = zipfile.ZipFile(source)
        manifest, damaged = json.loads(archive.read(MANIFEST)), archive.testzip()
        archive.getinfo(DUMP)
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise OperatorError(f"{source} is not a backup of Evals, or it is cut short.") from None
    with archive:
        if damaged:
            raise OperatorError(f"{source} is damaged, in {damaged}.")
        yield Backup(archive, manifest)


class Backup:
    def __init__(self, archive: zipfile.ZipFile, manifest: dict[str, Any]) -> None:
        self.archive, self.manifest = archive, manifest

    def check_readable(self) -> None:
        release, major = self.manifest["release"], self.manifest["postgresql"]
        if deployment.includes_unknown(self.manifest["migrations"]):
            raise OperatorError(f"This backup is from a newer release of Evals. Install {release}.")
        if major > database.major_version():
            raise OperatorError(f"This backup needs PostgreSQL {major} or later.")

    def restore(self) -> int:
        """Returns the count of files. They go first, and replace none that a row points at."""
        names = [name for name in self.archive.namelist() if name.startswith(FILES)]
        for name in names:
            with self.archive.open(name) as entry:
                default_storage.save(name.removeprefix(FILES), File(entry))
        with self.archive.open(DUMP) as entry:
            database.load(entry)
        return len(names)
