"""A version, or the draft, as a file."""

import shutil
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile

from django.core.exceptions import ValidationError
from django.http import StreamingHttpResponse

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.spreadsheets import csv_chunks, download, line_chunks
from apps.core.stored_files import open_stored
from apps.core.text import as_text
from apps.core.uploads import CHUNK
from apps.datasets import selectors
from apps.datasets.files import own_format
from apps.datasets.files.columns import CONTEXT_NAMES
from apps.datasets.metadata import metadata_keys
from apps.datasets.models import Dataset, RevisionQuerySet
from apps.engine.questions import Question

Chunks = Iterator[str] | Iterator[bytes]


def _csv(tasks: RevisionQuerySet, workspace_id: UUID) -> Chunks:
    keys = own_format.metadata_columns(metadata_keys(tasks))
    header = [
        "prompt",
        "golden",
        *filter(lambda name: tasks.filter(context__has_key=name).exists(), CONTEXT_NAMES),
        *keys,
        own_format.EXTRA,
    ]
    rows = (own_format.as_row(*each, set(keys), is_text=True) for each in selectors.walk(tasks))
    return csv_chunks(header, ([as_text(row.get(name) or "") for name in header] for row in rows))


def _jsonl(tasks: RevisionQuerySet, workspace_id: UUID) -> Iterator[str]:
    rows = (
        own_format.as_row(task_id, task, own_format.metadata_columns(task.metadata), is_text=False)
        for task_id, task in selectors.walk(tasks)
    )
    return line_chunks(map(as_text, rows))


def _chat(tasks: RevisionQuerySet, workspace_id: UUID) -> Chunks:
    """Each task as a run would ask it, then its expected answer. Those with none are left out."""

    def lines() -> Iterator[str]:
        for _, task in selectors.walk(tasks.exclude(golden=None)):
            asked = Question(
                [*task.earlier_messages, {"role": "user", "content": task.prompt}], task.context
            )
            answer = {"role": "assistant", "content": task.golden}
            yield as_text({"messages": [*asked.with_instructions(""), answer]})

    return line_chunks(lines())


def _zip(tasks: RevisionQuerySet, workspace_id: UUID) -> Iterator[bytes]:
    with TemporaryFile() as spool:
        with ZipFile(spool, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("manifest.jsonl", "w", force_zip64=True) as manifest:
                manifest.writelines(chunk.encode() for chunk in _jsonl(tasks, workspace_id))
            with_files = selectors.walk(tasks.exclude(input_files=[], expected_files=[]))
            files = (f for _, task in with_files for f in (*task.input_files, *task.expected_files))
            for file_id in {file["id"] for file in files}:
                with (
                    open_stored(workspace_id, file_id) as file,
                    archive.open(f"{own_format.FOLDER}/{file_id}", "w") as member,
                ):
                    shutil.copyfileobj(file, member)
        spool.seek(0)
        yield from iter(lambda: spool.read(CHUNK), b"")


FORMATS: dict[str, tuple[str, Callable[[RevisionQuerySet, UUID], Chunks]]] = {
    "csv": (".csv", _csv),
    "jsonl": (".jsonl", _jsonl),
    "chat": ("-chat.jsonl", _chat),
    "zip": (".zip", _zip),
}


def export(
    *, actor: Actor, dataset: Dataset, version: int | None, format: str
) -> StreamingHttpResponse:
    if format not in FORMATS:
        raise ValidationError(f"The formats are {', '.join(FORMATS)}.")
    tasks, (ending, write) = selectors.tasks_at(dataset, version), FORMATS[format]
    audit.record(
        actor,
        "dataset.exported",
        dataset.name,
        after={"version": version or "draft", "format": format},
    )
    name = dataset.name.replace("/", "-") + (f" v{version}" if version else "") + ending
    return download(name, write(tasks, dataset.workspace_id))
