"""A run's results as a file."""

from collections.abc import Iterator
from typing import Literal

from django.contrib.postgres.expressions import ArraySubquery
from django.core.exceptions import BadRequest
from django.db.models import FloatField, OuterRef, TextField, Value
from django.db.models.functions import Cast, Coalesce, Concat
from django.http import StreamingHttpResponse

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.spreadsheets import csv_chunks, download, line_chunks
from apps.core.text import as_text
from apps.runs import selectors
from apps.runs.formats.junit import as_junit
from apps.runs.formats.pull_request import as_markdown
from apps.runs.models import Grade, Run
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
            chunks = csv_chunks([*header, "reasons", "metadata"], _rows(run))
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


def _rows(run: Run) -> Iterator[list[object]]:
    """From plain values, since making models of them takes several times as long."""
    unmet = Grade.objects.filter(attempt=OuterRef("id"), grading_pass=run.grading_pass)
    why = Coalesce("overrule__reason", "reason")
    reason = Concat("criterion__name", Value(": "), why, output_field=TextField())
    attempts = run.attempts.values_list(
        *("task_number", "revision__task_id", "cell_number", "revision__prompt"),
        *("revision__golden", "answer", "outcome", "score", "error", "seconds"),
        *(Cast(name, FloatField()) for name in ("cost", "judge_cost")),
        "session_id",
        ArraySubquery(unmet.exclude(passed=True).order_by("id").values_list(reason)),
        "revision__metadata",
    )
    for batch in selectors.in_batches(run, attempts, run.cell_count):
        for number, task_id, cell, *plain, reasons, metadata in batch:
            value, repeat = divmod(cell, run.repeats)
            place = (number, task_id, run.specs[value].label, repeat + 1)
            yield [*place, *plain, "\n".join(reasons), as_text(metadata) if metadata else ""]
