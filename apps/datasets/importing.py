"""Importing a file into a dataset's draft: all of it or none."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

from django.db import transaction

from apps.datasets import drafts, selectors, services
from apps.datasets.content import TaskContent
from apps.datasets.files.columns import ColumnChoice
from apps.datasets.files.opening import open_file
from apps.datasets.files.tasks import Check, TaskReader
from apps.datasets.models import Dataset
from apps.datasets.replacing import replace_tasks
from apps.grading.switches import check_may_save

REPORT_EVERY = 20_000


@dataclass(frozen=True)
class Options:
    choice: ColumnChoice = field(default_factory=ColumnChoice)
    replace: bool = False
    skip_bad_rows: bool = False
    check: Check | None = None
    report: Callable[[float], None] = lambda _: None  # Told the share of the file that is read.


@dataclass(frozen=True)
class Imported:
    rows: int
    skipped_rows: int
    prompt_column: str
    golden_column: str | None
    notes: list[str]


@transaction.atomic
def import_tasks(*, dataset: Dataset, file: IO[bytes], options: Options) -> Imported:
    """Appends the file's tasks, or with `replace` makes them the draft's only ones."""
    with open_file(file, options.choice) as opened:
        reader = TaskReader(opened, options.choice, dataset.workspace_id, check=options.check)
        services.lock(dataset)
        replaced = []
        if options.replace and dataset.last_position:
            with drafts.changing(dataset):
                replaced = replace_tasks(dataset, reader, _reporting(reader, options))
        else:
            drafts.append(dataset, _reporting(reader, options))
    reader.refuse_if_bad(skips_bad_rows=options.skip_bad_rows)
    if "criteria" in reader.fields_given:
        for task in selectors.written_in_draft(dataset).exclude(criteria=[])[:1]:
            check_may_save(task.criteria)
    notes = reader.notes() + replaced
    notes += [f"Skipped: {problem}" for problem in reader.listed_problems()]
    return Imported(
        reader.good_rows, reader.bad_rows, reader.columns.prompt, reader.columns.golden, notes
    )


def _reporting(reader: TaskReader, options: Options) -> Iterator[TaskContent]:
    for task in reader:
        if not reader.good_rows % REPORT_EVERY:
            options.report(reader.opened.share_read)
        yield task
