"""Tells a file's format from its content, since names are often wrong or missing."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from tempfile import TemporaryFile
from typing import IO
from zipfile import BadZipFile, ZipFile

import chardet
from django.core.exceptions import ValidationError

from apps.core.text import storable
from apps.core.uploads import CHUNK, LARGEST_UPLOAD, Readable
from apps.datasets.files import delimited, json_rows, promptfoo, workbooks
from apps.datasets.files.archives import Archive
from apps.datasets.files.columns import ColumnChoice
from apps.datasets.files.tables import HEADER_WITHIN_LINES, Table

ENCODINGS: tuple[str, ...] = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
)
ENCODINGS += ("cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "big5", "cp949")
# Below these, chardet's guesses were mostly wrong. Its figures are low even when it is right.
LEAST_CONFIDENCE, LEAST_FOR_WESTERN = 0.05, 0.005
NOT_ASCII = re.compile(r"[A-Za-z]{0,12}[^\x00-\x7f][^\x00-@]{0,20}")
SAVE_AS_UTF8 = "Save it as CSV or JSONL in UTF-8."
OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"7z\xbc\xaf": "a 7-Zip archive",
}
YAML_TESTS = re.compile(r"^(?:tests:\s*(?:#.*)?$|[ -]*(?:vars|assert):(?:\s|$))", re.MULTILINE)
YAML_START = re.compile(r"---|(?:- +)?[\w$]+:(?:\s|$)|-\s*$")
TOO_LARGE = f"Unpacked, the file is over the limit of {LARGEST_UPLOAD >> 30} GiB."
DAMAGED = (OSError, EOFError, zlib.error, BadZipFile, NotImplementedError, RuntimeError)


@dataclass
class Opened:
    table: Table
    archive: Archive | None
    file: IO[bytes]
    size: int

    @property
    def share_read(self) -> float:
        return min(self.file.tell() / (self.size or 1), 1)


@contextmanager
def open_file(file: IO[bytes], choice: ColumnChoice) -> Iterator[Opened]:
    with ExitStack() as stack:
        archive = None
        if _starts(file, b"\x1f\x8b"):
            file.seek(-4, io.SEEK_END)  # Its stated size, less any multiple of 4 GiB.
            stated = int.from_bytes(file.read(4), "little")
            file.seek(0)
            if LARGEST_UPLOAD < stated < 1100 * _size(file):
                raise ValidationError(f"{TOO_LARGE} Or else it was cut short.")
            file = _unpacked(gzip.GzipFile(fileobj=file), stack)
        if zipped := _zip(file):
            archive = None if "[Content_Types].xml" in zipped.namelist() else Archive(zipped)
            file = _unpacked(archive.open_manifest(), stack) if archive else file
        if _zip(file):
            table = workbooks.read(file, choice.names_a_prompt, choice.sheet)
        else:
            table = _read_text(file, choice, stack)
        yield Opened(table, archive, file, _size(file))


def _size(file: IO[bytes]) -> int:
    position, size = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(position)
    return size


def _starts(file: IO[bytes], signature: bytes) -> bool:
    file.seek(0)
    found = file.read(len(signature) + 2)
    file.seek(0)
    return len(found) > len(signature) + 1 and found.startswith(signature)


def _zip(file: IO[bytes]) -> ZipFile | None:
    if not (_starts(file, b"PK\x03\x04") or _starts(file, b"PK\x05\x06")):
        return None
    try:
        zipped = ZipFile(file)
    except DAMAGED:
        raise ValidationError("The workbook or zip file is damaged or cut short.") from None
    if sum(member.file_size for member in zipped.infolist()) > 2 * LARGEST_UPLOAD:
        raise ValidationError(
            f"Unpacked, the file is over the limit of {LARGEST_UPLOAD >> 29} GiB."
        )
    if "mimetype" in zipped.namelist():
        raise ValidationError("This is an OpenDocument file. Save it as xlsx or CSV.")
    return zipped


def _unpacked(stream: Readable, stack: ExitStack) -> IO[bytes]:
    spool = stack.enter_context(TemporaryFile())  # noqa: SIM115
    while True:
        try:
            chunk = stream.read(CHUNK)
        except DAMAGED:
            raise ValidationError("The compressed file is damaged or cut short.") from None
        if not spool.write(chunk):
            return spool
        if spool.tell() > LARGEST_UPLOAD:
            raise ValidationError(TOO_LARGE)


def _read_text(file: IO[bytes], choice: ColumnChoice, stack: ExitStack) -> Table:
    for signature, what in OTHER_FORMATS.items():
        if _starts(file, signature):
            raise ValidationError(f"This is {what}. Save it as CSV, JSONL or xlsx.")
    sample = file.read(CHUNK)
    file.seek(0)
    found = chardet.detect(
        sample.replace(b"\x00", b" ") if sample.count(0) * 8 < len(sample) else sample,
        max_bytes=CHUNK,
        include_encodings=ENCODINGS,
    )
    text = io.TextIOWrapper(file, found["encoding"] or "utf-8", newline="")
    stack.callback(lambda: file.closed or text.detach())
    notes = _encoding_notes(text.encoding, found["confidence"], sample)
    table = _table_in(text, sample, choice)
    table.notes[:0] = notes
    return table


def _encoding_notes(encoding: str, confidence: float, sample: bytes) -> list[str]:
    """Any encoding but Unicode's is a guess, so the user is shown what came of it."""
    name = codecs.lookup(encoding).name
    if name.startswith("utf") or sample.isascii():
        return []
    words = islice(NOT_ASCII.finditer(sample.decode(name, "ignore")), 3)
    shown = ", ".join(f"“{word[0]}”" for word in words)
    if confidence < (LEAST_FOR_WESTERN if name == "cp1252" else LEAST_CONFIDENCE):
        raise ValidationError(
            f"The file is not UTF-8 throughout, and its encoding is unclear: as {encoding} it "
            f"would hold {shown}. {SAVE_AS_UTF8}"
        )
    return [
        f"The file is not UTF-8, and was read as {encoding}, which gives {shown}. "
        "If that is wrong, save it in UTF-8 and import it again."
    ]


def _table_in(text: io.TextIOWrapper, sample: bytes, choice: ColumnChoice) -> Table:
    start = sample[:65_536].decode(text.encoding, "ignore")
    filled = (line.strip() for line in start.splitlines())
    first = next((line for line in filled if line and not line.startswith(json_rows.NOT_DATA)), "")
    if not start.strip() and len(sample) < CHUNK:
        raise ValidationError("The file is empty.")
    if re.match(r"\[\s*($|[{\]])|\{$", first) or (
        first[:1] == "{"
        and re.match(r"[^\n]*[,\[{]\s*\n\s+\S", start.lstrip())
        and not first.endswith("},")
    ):
        rows = json_rows.value_rows(_pieces(text, CHUNK, whole_lines=False))
        table = json_rows.as_table(rows, choice.names_a_prompt, is_array=first[0] == "[")
        return promptfoo.flattened(table)
    lines = _pieces(text, json_rows.LONGEST_ROW, whole_lines=True)
    if first.startswith("{"):
        return promptfoo.flattened(
            json_rows.as_table(json_rows.line_rows(lines), choice.names_a_prompt)
        )
    if YAML_START.match(first) and YAML_TESTS.search(start.replace("\r", "\n")):
        return promptfoo.read_yaml(lines)
    return delimited.read(list(islice(lines, HEADER_WITHIN_LINES)), lines, choice.names_a_prompt)


def _pieces(text: io.TextIOWrapper, size: int, *, whole_lines: bool) -> Iterator[str]:
    number = 0
    try:
        while piece := text.readline(size):
            number += 1
            if whole_lines and len(piece) == size:
                raise ValidationError(f"Line {number:,} is over the limit of {size >> 20} MiB.")
            yield storable(piece)
    except UnicodeError:
        raise ValidationError(
            f"After line {number:,} the file is not {codecs.lookup(text.encoding).name} text. "
            + SAVE_AS_UTF8
        ) from None
