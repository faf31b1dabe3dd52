from typing import Any, NamedTuple, Self

from apps.core.messages import Message
from apps.datasets.models import Revision


class TaskContent(NamedTuple):
    """Everything about a task that an edit can change."""

    prompt: str
    golden: str | None = None
    key: str = ""
    earlier_messages: list[Message] = []
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    criteria: list[dict[str, Any]] = []
    origin: dict[str, Any] | None = None

    @classmethod
    def of(cls, revision: Revision) -> Self:
        return cls(*(getattr(revision, name) for name in cls._fields))


def same_content(left: str, right: str, fields: tuple[str, ...] = TaskContent._fields) -> str:
    """SQL that holds when two aliased revisions say the same."""
    return " AND ".join(f"{left}.{name} IS NOT DISTINCT FROM {right}.{name}" for name in fields)
