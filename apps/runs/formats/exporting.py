"""A run's results as a file."""

from collections.abc import Iterator
from typing import Literal

from django.core.exceptions import BadRequest
from django.http import StreamingHttpResponse

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.spreadsheets import csv_chunks, download, line_chunks
from apps.core.text import as_text
from apps.runs import selectors
from apps.runs.formats.junit import as_junit
from apps.runs.formats.pull_request import as_markdown
from apps.runs.models import Run
from apps.runs.schemas import AttemptOut, RunOut

Format = Literal["csv", "jsonl", "junit", "markdown"]
ENDINGS = {"csv": "csv", "jsonl": "jsonl", "junit": "xml", "markdown": "md"}
COLUMNS = (
    *("task_number", "task_id", "label", "repeat", "prompt", "golden", "answer", "outcome"),
    *("score", "error", "seconds", "cost_usd", "judge_cost_usd", "session_id"),
)


def export(*, actor: Actor, run: Run, format: str) -> StreamingHttpResponse:
    if format not in ENDINGS:
        raise BadRequest(f"The formats are {', '.join(ENDINGS)}.")
    subject = f"{run.benchmark.name}, run {run.number}"
    audit.record(actor, "run.exported", subject, after={"format": format})
    match format:
        case "csv":
            header = [AttemptOut.model_fields[name].alias or name for name in COLUMNS]
            chunks = csv_chunks([*header, "reasons", "metadata"], map(_row, _attempts(run)))
        case "jsonl":
            chunks = line_chunks(each.model_dump_json() for each in _attempts(run))
        case "junit":
            chunks = line_chunks(as_junit(run))
        case _:
            chunks = line_chunks(as_markdown(run, RunOut.of(run)))
    return download(f"{subject.replace('/', '-')}.{ENDINGS[format]}", chunks)


def _attempts(run: Run) -> Iterator[AttemptOut]:
    cell_ids = list(run.cells.values_list("id", flat=True))
    for batch in selectors.batches(run, range(len(cell_ids))):
        yield from (AttemptOut.of(attempt, run, cell_ids) for attempt in batch)


def _row(attempt: AttemptOut) -> list[object]:
    reasons = (
        f"{each.name}: {(each.overrule or each).reason}"
        for each in attempt.grades
        if not each.passed
    )
    metadata = as_text(attempt.metadata) if attempt.metadata else ""
    return [*(getattr(attempt, name) for name in COLUMNS), "\n".join(reasons), metadata]
