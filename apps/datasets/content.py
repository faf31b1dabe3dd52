from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from django.core.exceptions import ValidationError

from apps.core.messages import Message
from apps.core.stored_files import FileRef
from apps.core.text import as_text
from apps.datasets.models import Revision

FILE_SIDES = ("input_files", "expected_files")
MOST_FILES = 100


class TaskContent(NamedTuple):
    """Everything about a task that an edit can change."""

    prompt: str
    golden: str | None = None
    key: str = ""
    earlier_messages: list[Message] = []
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    criteria: list[dict[str, Any]] = []
    input_files: list[FileRef] = []
    expected_files: list[FileRef] = []
    origin: dict[str, Any] | None = None

    @classmethod
    def of(cls, revision: Revision) -> Self:
        return cls(*(getattr(revision, name) for name in cls._fields))

    def with_files(self, side: str, files: list[FileRef]) -> Self:
        return (
            self._replace(input_files=files)
            if side == FILE_SIDES[0]
            else self._replace(expected_files=files)
        )


def key_of(metadata: Mapping[str, Any]) -> str:
    """A file's own id for the task, by which a later file replaces it."""
    for name in ("id", "ID", "Id"):
        if isinstance(metadata.get(name), str | int | float):
            return as_text(metadata[name]).strip()
    return ""


def check_files(files: Sequence[FileRef]) -> None:
    names = [file["name"].casefold() for file in files]
    if len(names) > MOST_FILES:
        raise ValidationError(f"A task has at most {MOST_FILES} input files, and as many expected.")
    for file in files:
        if names.count(file["name"].casefold()) > 1:
            raise ValidationError(f"Two files are named “{file['name']}”. Rename one.")


def same_content(left: str, right: str, fields: tuple[str, ...] = TaskContent._fields) -> str:
    """SQL that holds when two aliased revisions say the same."""
    return " AND ".join(f"{left}.{name} IS NOT DISTINCT FROM {right}.{name}" for name in fields)
