"""What a criterion sees of an answer: the same in a run, a trial and a replay."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

from apps.core.messages import Message, ToolCall
from apps.core.stored_files import FileRef
from apps.datasets.models import Revision
from apps.engine.files import TaskFiles
from apps.grading.verdicts import Evidence
from apps.runs.models import Attempt
from apps.traces.conversation import exchanges
from apps.traces.locks import stored_turns


class Task(NamedTuple):
    """What a worker reads of a revision, since making a model of each would slow it."""

    earlier_messages: list[Message]
    prompt: str
    context: dict[str, Any]
    input_files: list[FileRef]
    golden: str | None
    expected_files: list[FileRef]
    metadata: dict[str, Any]
    key: str

    @property
    def messages(self) -> list[Message]:
        return [*self.earlier_messages, {"role": "user", "content": self.prompt}]


def evidence_of_task(
    workspace_id: UUID,
    task: Task | Revision,
    answer: str | None,
    tool_calls: Sequence[ToolCall] | None,
    output_files: Sequence[FileRef] | None,
    passages: Sequence[str] = (),
) -> Evidence:
    return Evidence(
        task.messages,
        answer or "",
        task.golden,
        task.context,
        tool_calls or (),
        task.metadata,
        TaskFiles(workspace_id, task.input_files, task.expected_files, output_files or ()),
        passages,
    )


def evidence_of_attempt(attempt: Attempt) -> Evidence:
    workspace_id = attempt.run.workspace_id
    exported = exchanges(stored_turns(workspace_id, [attempt.trace_id])) if attempt.trace_id else []
    return evidence_of_task(
        workspace_id,
        attempt.revision,
        attempt.answer,
        attempt.tool_calls,
        attempt.output_files,
        [passage for each in exported for passage in each.passages],
    )
