"""A zip of a manifest and the files that its rows name."""

import posixpath
import re
import unicodedata
from collections.abc import Callable
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo
from zlib import error as ZlibError

from django.core.exceptions import ValidationError

from apps.core.text import parse_json
from apps.core.zips import member_name
from apps.datasets.files.tables import RowError

TABLE_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".yaml", ".yml")
CLUTTER = re.compile(r"(^|/)(__MACOSX/|\._|~\$|\.DS_Store$)")


def _key(path: str) -> str:
    """Windows writes backslashes, macOS decomposes accents, and both ignore case."""
    return unicodedata.normalize("NFC", posixpath.normpath(path.replace("\\", "/"))).casefold()


class Archive:
    """Members are only ever read by name. Nothing is unpacked to a path that the zip chose."""

    def __init__(self, zipped: ZipFile) -> None:
        self.zipped = zipped
        kept = [m for m in zipped.infolist() if not (m.is_dir() or CLUTTER.search(m.filename))]
        self.exact = {member_name(member): member for member in kept}
        self.members = {_key(name): member for name, member in self.exact.items()}
        tables = [name for name in self.members if name.endswith(TABLE_ENDINGS)]
        depth = min((name.count("/") for name in tables), default=0)
        top = [name for name in tables if name.count("/") == depth]
        named = [name for name in tables if posixpath.basename(name).startswith("manifest.")]
        if len(found := named or top) != 1:
            raise ValidationError("A zip needs one table of tasks, named manifest.csv or the like.")
        self.manifest = found[0]

    def open_manifest(self) -> IO[bytes]:
        try:
            return self.zipped.open(self.members[self.manifest])
        except (RuntimeError, NotImplementedError, BadZipFile):
            raise ValidationError("The zip is encrypted or damaged. Make a plain one.") from None

    def find(self, path: str) -> ZipInfo | None:
        folder = posixpath.dirname(member_name(self.members[self.manifest]).replace("\\", "/"))
        full = posixpath.join(folder, path)
        return self.exact.get(full) or self.members.get(_key(full))

    def read(self, column: str, path: str, take: Callable[[ZipInfo, IO[bytes]], Any]) -> Any:
        if (member := self.find(path)) is None:
            raise RowError(column, f"The zip has no file “{path[:120]}”.")
        try:
            with self.zipped.open(member) as stream:
                return take(member, stream)
        except ValidationError as error:
            raise RowError(column, error.messages[0]) from None
        except (RuntimeError, NotImplementedError, BadZipFile, ZlibError, EOFError):
            raise RowError(column, f"“{path[:120]}” is encrypted or damaged in the zip.") from None


def paths_in(cell: Any) -> list[str]:
    """A JSON list, or paths with semicolons or line breaks between them."""
    listed = parse_json(cell)
    paths = listed if isinstance(listed, list) else re.split(r"[;\n]", str(cell or ""))
    return [path for each in paths if (path := str(each).strip())]
