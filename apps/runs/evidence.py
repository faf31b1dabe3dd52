from apps.engine.files import TaskFiles
from apps.grading.verdicts import Evidence
from apps.runs.models import Attempt
from apps.traces.conversation import exchanges
from apps.traces.locks import stored_turns


def evidence_of_attempt(attempt: Attempt) -> Evidence:
    """What its criteria saw."""
    task, workspace_id = attempt.revision, attempt.run.workspace_id
    exported = exchanges(stored_turns(workspace_id, [attempt.trace_id])) if attempt.trace_id else []
    return Evidence(
        task.messages,
        attempt.answer or "",
        task.golden,
        task.context,
        attempt.tool_calls or (),
        task.metadata,
        TaskFiles(workspace_id, task.input_files, task.expected_files, attempt.output_files or ()),
        [passage for each in exported for passage in each.passages],
    )
