"""How two states of a skill's folder differ."""

from difflib import unified_diff
from itertools import islice
from typing import NamedTuple

from apps.agents.skill_folders import MAIN_FILE, Folder, as_text

MOST_LINES = 5000  # Matching takes time with the square of the length.


class FileChange(NamedTuple):
    path: str
    change: str
    lines: list[str] | None  # A unified diff. None for a file that is too long, or is not text.


def changes(old: Folder, new: Folder) -> list[FileChange]:
    before, after = _contents(old), _contents(new)
    return [
        FileChange(
            path,
            "added" if path not in before else "changed" if path in after else "removed",
            _lines(before.get(path, b""), after.get(path, b"")),
        )
        for path in after | before
        if before.get(path) != after.get(path)
    ]


def _contents(folder: Folder) -> dict[str, bytes]:
    return {MAIN_FILE: folder.instructions.encode(), **folder.files}


def _lines(before: bytes, after: bytes) -> list[str] | None:
    old, new = as_text(before), as_text(after)
    if old is None or new is None or max(old.count("\n"), new.count("\n")) > MOST_LINES:
        return None
    diff = unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    return list(islice(diff, 2, None))  # The first two lines would name the files.
