from collections.abc import Sequence
from typing import NamedTuple, Protocol

from apps.core.messages import ToolCall
from apps.core.stored_files import FileRef
from apps.engine.calls import Patience
from apps.engine.questions import Question
from apps.engine.recording import Recording


class Answer(NamedTuple):
    text: str
    seconds: float | None
    tool_calls: list[ToolCall] | None = None  # None when the agent does not say.
    files: Sequence[FileRef] = ()


class Answerer(Protocol):
    async def answer(self, question: Question, recording: Recording, patience: Patience) -> Answer:
        """Raises `CallError` when there is no answer."""
