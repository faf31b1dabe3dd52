"""An uploaded file's import, at once or as long work with progress."""

from dataclasses import asdict
from typing import Any
from uuid import UUID

from django.db import transaction
from django.urls import reverse

from apps.accounts.models import User, Workspace
from apps.core import operations
from apps.core.models import Operation, Upload
from apps.core.text import counted
from apps.core.uploads import waiting_upload
from apps.datasets import selectors, services
from apps.datasets.importing import Imported, Options, import_tasks
from apps.datasets.models import Dataset
from apps.datasets.schemas import ImportIn, ImportReport


@transaction.atomic
def import_upload(
    *, workspace: Workspace, user: User | None, upload: Upload, given: ImportIn, **extra: Any
) -> tuple[Dataset, Imported]:
    if given.dataset_id:
        dataset = selectors.datasets(workspace).find(given.dataset_id)
    else:
        dataset = services.create_dataset(
            workspace=workspace, owner=user, name=given.name or upload.name
        )
    with upload.file.open("rb") as file:
        options = Options(given.choice, given.replace, given.skip_bad_rows, **extra)
        imported = import_tasks(dataset=dataset, file=file, options=options)
    if given.definitions is not None:
        services.set_criteria(dataset=dataset, definitions=given.definitions)
    return dataset, imported


def summary_of(imported: Imported) -> str:
    summary = f"Imported {counted(imported.rows, 'task')} into the draft."
    if imported.skipped_rows:
        summary += f" Skipped {counted(imported.skipped_rows, 'bad row')}."
    return summary


def start_import(
    *, workspace: Workspace, user: User, upload: Upload, given: ImportIn, back: str = ""
) -> Operation:
    """`back` is the page to return to if the file is refused."""
    return operations.start_operation(
        "datasets.import",
        f"Import {upload.name}",
        workspace_id=workspace.id,
        user_id=user.id,
        given=given.model_dump(mode="json"),
        back=back,
    )


def perform_import(work: Operation) -> None:
    given = ImportIn(**work.arguments["given"])
    workspace = Workspace.objects.get(id=work.workspace_id)

    def report(share: float) -> None:
        progress = operations.Progress(int(95 * share), 100, path=work.arguments["back"])
        operations.report(work, progress)

    report(0)
    upload = waiting_upload(given.upload_id)

    # It ends in the same commit as the tasks, so that a crash cannot import them twice.
    with transaction.atomic():
        user = User.objects.filter(id=work.user_id or UUID(int=0)).first()
        dataset, imported = import_upload(
            workspace=workspace, user=user, upload=upload, given=given, report=report
        )
        path = reverse("datasets:detail", args=[workspace.slug, dataset.id])
        result = {
            "datasetId": dataset.id,
            "imported": ImportReport(**asdict(imported)).model_dump(),
        }
        operations.complete(work, operations.Progress(100, 100, summary_of(imported), path, result))
