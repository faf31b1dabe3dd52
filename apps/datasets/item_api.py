"""Writes to single tasks."""

from uuid import UUID

from apps.accounts.api_access import ApiRequest, idempotent, uploaded
from apps.core import stored_files
from apps.core.api import Archived, router
from apps.datasets import must_pass, selectors, services
from apps.datasets.content import TaskContent
from apps.datasets.schemas import ItemChangeIn, ItemIn, ItemOut
from apps.grading.definitions import as_stored

writes = router("Datasets")


def _changed(
    request: ApiRequest, workspace_id: UUID, task: TaskContent, body: ItemChangeIn
) -> TaskContent:
    def stored(upload_id: UUID) -> stored_files.FileRef:
        upload = uploaded(request, upload_id)
        with upload.file.open("rb") as file:
            return stored_files.store(workspace_id, upload.name, file)

    given = body.model_fields_set
    plain = given & {"prompt", "golden", "context", "metadata", "earlier_messages"}
    was_marked = must_pass.is_marked(task.metadata)
    task = task._replace(**{name: getattr(body, name) for name in plain})
    if "criteria" in given:
        task = task._replace(criteria=as_stored(body.criteria))
    for side in ("input", "expected"):
        if f"{side}_upload_ids" in given:
            files = list(map(stored, getattr(body, f"{side}_upload_ids")))
            task = task.with_files(f"{side}_files", files)
    if body.must_pass is not None:
        task = task._replace(metadata=must_pass.with_mark(task.metadata, body.must_pass))
    elif was_marked and not must_pass.is_named(task.metadata):  # New metadata keeps the mark.
        task = task._replace(metadata=must_pass.with_mark(task.metadata, True))
    return task


@writes.post("/datasets/{dataset_id}/items", response={201: ItemOut})
@idempotent
def create_item(request: ApiRequest, dataset_id: UUID, body: ItemIn) -> ItemOut:
    dataset = selectors.datasets(request.auth.workspaces).find(dataset_id)
    content = _changed(request, dataset.workspace_id, TaskContent(""), body)
    return ItemOut.of(services.add_task(dataset=dataset, content=content))


@writes.patch("/items/{task_id}", response=ItemOut)
def update_item(request: ApiRequest, task_id: UUID, body: ItemChangeIn) -> ItemOut:
    """In the working copy. Fields left out keep their values."""
    dataset = selectors.get_task(request.auth.workspaces, task_id).dataset
    services.change_task(
        dataset, task_id, lambda task: _changed(request, dataset.workspace_id, task, body)
    )
    return ItemOut.of(selectors.get_task(request.auth.workspaces, task_id))


@writes.delete("/items/{task_id}", response=Archived)
def remove_item(request: ApiRequest, task_id: UUID) -> Archived:
    """From the working copy. Saved versions keep it."""
    task = selectors.get_task(request.auth.workspaces, task_id)
    services.remove_task(task=task, seen_revision=task.id)
    return Archived(id=task_id, archived=True)
