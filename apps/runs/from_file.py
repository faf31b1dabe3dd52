"""`context evals run`: from a file to a started run, in one transaction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import IO

from django.core.exceptions import ValidationError
from django.db import connection, transaction

from apps.accounts.models import User, Workspace
from apps.benchmarks.models import Benchmark
from apps.benchmarks.selectors import benchmarks
from apps.benchmarks.services import Design, save_benchmark
from apps.datasets import selectors, services
from apps.datasets.importing import Imported, Options, import_tasks
from apps.datasets.models import Dataset
from apps.grading.definitions import Definition
from apps.runs.models import Run
from apps.runs.services import RunOptions, start_run


@transaction.atomic
def run_file(
    *,
    workspace: Workspace,
    user: User | None,
    file: IO[bytes],
    reading: Options,
    criteria: Sequence[Definition],
    design: Design,
    options: RunOptions,
) -> tuple[Run, Imported]:
    """The file and the criteria given are the whole truth, whatever an earlier run used."""
    with connection.cursor() as cursor:
        # Two CI jobs that start together must share one dataset and each run its own file.
        cursor.execute(
            "SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))",
            [f"{workspace.id}{design.name}"],
        )
    dataset = _dataset_named(workspace, user, design.name)
    services.set_criteria(dataset=dataset, definitions=[])  # The old ones may not suit new tasks.
    imported = import_tasks(dataset=dataset, file=file, options=reading)
    services.set_criteria(dataset=dataset, definitions=criteria)
    services.save_version(dataset=dataset, author=user, message="From context evals run")

    benchmark = benchmarks(workspace).filter(run_name=design.name).first()
    benchmark = benchmark or Benchmark(workspace=workspace, run_name=design.name)
    design = replace(design, name=benchmark.name or design.name, dataset_ids=[dataset.id])
    save_benchmark(benchmark=benchmark, design=design)
    return start_run(benchmark=benchmark, started_by=user, options=options), imported


def _dataset_named(workspace: Workspace, user: User | None, name: str) -> Dataset:
    dataset = selectors.datasets(workspace).filter(run_name=name).first()
    if dataset is None:
        dataset = services.create_dataset(workspace=workspace, owner=user, name=name)
        dataset.run_name = name
        dataset.save(update_fields=["run_name"])
        return dataset
    services.lock(dataset)
    if changes := selectors.unsaved_changes(dataset):
        raise ValidationError(
            f"The dataset {dataset.name} has unsaved changes ({changes}) that this file would "
            "overwrite. Save or discard them, or run under another --name."
        )
    return dataset
