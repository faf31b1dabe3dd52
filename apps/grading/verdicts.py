"""What a criterion sees and says, and how its verdicts add up to an attempt's outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from apps.core.messages import Message, ToolCall
from apps.engine.files import Folder, TaskFiles


@dataclass(frozen=True)
class Evidence:
    messages: Sequence[Message]
    answer: str
    expected: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    tool_calls: Sequence[ToolCall] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    files: TaskFiles | None = None
    passages: Sequence[str] = ()

    async def folders(self) -> dict[str, Folder]:
        return await self.files.load() if self.files else {}


@dataclass(frozen=True)
class Verdict:
    """A score with a pass or a fail; or an error, which is neither."""

    score: float | None
    passed: bool | None
    reason: str

    @classmethod
    def of(cls, passed: bool, reason: str) -> Self:
        return cls(float(passed), passed, reason)

    @classmethod
    def error(cls, reason: str) -> Self:
        return cls(None, None, reason)


def combine(weighted: Sequence[tuple[float, Verdict]]) -> tuple[bool | None, float | None]:
    """Whether the answer passed, and its score. One failure settles it even beside an error."""
    results = {verdict.passed for _, verdict in weighted}
    if None in results:
        return (False if False in results else None), None
    total = sum(weight * (verdict.score or 0) for weight, verdict in weighted)
    return False not in results, total / sum(weight for weight, _ in weighted)
