"""Reads a skill's folder from what people upload: a SKILL.md, or a zip of the folder."""

import re
import unicodedata
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from json import detect_encoding
from pathlib import PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from django.core.exceptions import ValidationError

from apps.core.uploads import Readable, read_up_to
from apps.core.zips import member_name

MAIN_FILE = "SKILL.md"
MOST_FILES = 200
MOST_BYTES = 20 * 1024**2
LONGEST_MAIN_FILE = 1024**2
LONGEST_PATH = 240
TOO_LARGE = f"A skill has at most {MOST_FILES} files and {MOST_BYTES >> 20} MiB."
CLUTTER = re.compile(r"(^|/)(__MACOSX/|__pycache__/|\.git/|\._|\.DS_Store$|Thumbs\.db$)")
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.{0,16000}?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
DAMAGED = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Folder:
    instructions: str
    files: dict[str, bytes] = field(default_factory=dict)  # All but SKILL.md, by path.
    name: str = ""  # Of the folder or file, for a skill whose front matter gives none.

    def check(self) -> None:
        size = len(self.instructions.encode())
        if not self.instructions.strip():
            raise ValidationError(f"{MAIN_FILE} is empty.")
        if size > LONGEST_MAIN_FILE:
            raise ValidationError(f"{MAIN_FILE} is over 1 MiB. Move some of it to other files.")
        _check_size(len(self.files) + 1, size + sum(map(len, self.files.values())))
        _check_distinct([MAIN_FILE, *self.files])


def clean_path(given: str) -> str:
    """A path inside the folder, which is safe to write beneath any directory."""
    text = unicodedata.normalize("NFC", given.replace("\\", "/"))
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:", str(path)):
        raise ValidationError(f"“{text[:80]}” leads outside the skill's folder.")
    if not path.parts or re.search(r"[\x00-\x1f]", text) or len(text.encode()) > LONGEST_PATH:
        raise ValidationError(f"A file needs a plain path of at most {LONGEST_PATH} bytes.")
    return str(path)


def as_text(content: bytes) -> str | None:
    """Without a byte-order mark, and with plain line ends. None if it is not text."""
    with suppress(UnicodeError):
        has_mark = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = content.decode(detect_encoding(content) if has_mark else "utf-8-sig")
        return None if "\x00" in text else re.sub(r"\r\n?", "\n", text)
    return None


def front_matter(instructions: str) -> dict[str, str]:
    import yaml

    if not (match := FRONT_MATTER.match(instructions)):
        return {}
    try:
        found = yaml.load(match[1], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError):
        # An unquoted "Use when: ..." is not YAML, but many published skills have one.
        found = dict(re.findall(r"^(\w+):[ \t]*(.*)$", match[1], re.MULTILINE))
    fields = found.items() if isinstance(found, dict) else ()
    return {name: value.strip() for name, value in fields if isinstance(value, str)}


def read_folder(name: str, stream: Readable) -> Folder:
    largest = 2 * MOST_BYTES  # A zip may also hold clutter, which does not count.
    content = read_up_to(stream, largest + 1)
    if len(content) > largest:
        raise ValidationError(TOO_LARGE)
    stem = PurePosixPath(name).stem
    stem = "" if stem.lower() in ("skill", "-") else stem
    if not content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Folder(_instructions(content), name=stem)
    try:
        files = _unzip(content)
    except DAMAGED:
        raise ValidationError("The zip is encrypted or damaged. Make a plain one.") from None
    mains = [path for path in map(PurePosixPath, files) if path.name.lower() == MAIN_FILE.lower()]
    if not mains:
        raise ValidationError(f"The folder has no {MAIN_FILE}.")
    main = min(mains, key=lambda path: len(path.parts))
    instructions = _instructions(files.pop(str(main)))
    top = f"{main.parent}/" if main.parent.name else ""
    if outside := [path for path in files if not path.startswith(top)]:
        raise ValidationError(
            f"“{outside[0][:80]}” is outside {top}, which has {MAIN_FILE}. Zip one skill's folder."
        )
    inside = {path.removeprefix(top): each for path, each in files.items()}
    return Folder(instructions, inside, main.parent.name or stem)


def as_zip(folder: Folder) -> bytes:
    packed = BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as zipped:
        for path, content in {MAIN_FILE: folder.instructions.encode(), **folder.files}.items():
            zipped.writestr(f"{folder.name}/{path}", content)
    return packed.getvalue()


def _instructions(content: bytes) -> str:
    if (text := as_text(content)) is None:
        raise ValidationError(f"Give a {MAIN_FILE} in UTF-8 text, or a zip of its folder.")
    return text


def _unzip(content: bytes) -> dict[str, bytes]:
    with ZipFile(BytesIO(content)) as zipped:
        named = ((member_name(each).replace("\\", "/"), each) for each in zipped.infolist())
        members = [
            (clean_path(name), each)
            for name, each in named
            if not (name.endswith("/") or CLUTTER.search(name))
        ]
        _check_size(len(members), sum(each.file_size for _, each in members))
        _check_distinct([path for path, _ in members])
        files = {}
        for path, member in members:
            # Only these two methods stop at the size asked for, whatever the zip claims.
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise ValidationError("The zip uses an unusual compression. Make a plain one.")
            with zipped.open(member) as file:
                files[path] = file.read(member.file_size + 1)
        return files


def _check_size(files: int, size: int) -> None:
    if files > MOST_FILES or size > MOST_BYTES:
        raise ValidationError(TOO_LARGE)


def _check_distinct(paths: Collection[str]) -> None:
    """Whatever the case, since the folder may be written to a disk that ignores it."""
    taken = {str(above) for path in paths for above in PurePosixPath(path.casefold()).parents}
    for path in paths:
        if path.casefold() in taken:
            raise ValidationError(f"Another file or folder is also named “{path[:80]}”.")
        taken.add(path.casefold())
