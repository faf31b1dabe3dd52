from typing import Any
from uuid import UUID

from django.db import transaction
from django.http import Http404, HttpResponseBase
from django.shortcuts import get_object_or_404
from ninja import Query

from apps.accounts.api_access import ApiRequest, idempotent, uploaded
from apps.core import stored_files, uploads
from apps.core.api import FILE, MAY_BE_CSV, Archived, OperationOut, Paged, router
from apps.core.models import Upload
from apps.datasets import (
    bulk_edits,
    exporting,
    from_traces,
    history,
    import_jobs,
    item_api,
    schemas,
    selectors,
    services,
    tagging,
)
from apps.datasets.metadata import with_metadata
from apps.datasets.models import Dataset
from apps.datasets.schemas import DatasetOut, DatasetRow, ItemOut, VersionOut
from apps.traces.reach import Reach

reads, writes = router("Datasets"), router("Datasets")
writes.add_router("", item_api.writes)


def _dataset(request: ApiRequest, dataset_id: UUID) -> Dataset:
    return selectors.datasets(request.auth.workspaces).find(dataset_id)


@reads.get("/datasets", response=list[DatasetRow])
def list_datasets(request: ApiRequest, scope: Query[tagging.WorkflowScope]) -> list[DatasetRow]:
    found = selectors.datasets(scope.workspaces(request.auth)).filter(scope.holds(request.auth))
    found = found.prefetch_related(tagging.their_workflows()).order_by("-id")
    org_id = request.auth.organization.id
    return [DatasetRow(**DatasetRow.fields_of(dataset, org_id)) for dataset in found]


@reads.get("/datasets/{dataset_id}", response=DatasetOut)
def get_dataset(request: ApiRequest, dataset_id: UUID) -> DatasetOut:
    return DatasetOut.of(_dataset(request, dataset_id))


@reads.get("/datasets/{dataset_id}/items", response=Paged[ItemOut])
def list_items(
    request: ApiRequest, dataset_id: UUID, query: Query[schemas.ItemQuery]
) -> Paged[ItemOut]:
    """A search reads 10,000 tasks a request, so a short or empty page may not be the last."""
    dataset = _dataset(request, dataset_id)
    tasks = selectors.tasks_at(dataset, query.version)
    wanted = selectors.mentioning(query.query) & with_metadata(query.metadata)
    page = selectors.page_of(
        tasks, wanted, cursor=query.cursor, limit=query.limit, scope=dataset.id
    )
    return Paged(items=[ItemOut.of(task) for task in page], next_cursor=page.next_cursor)


@reads.get("/datasets/{dataset_id}/versions", response=list[VersionOut])
def list_dataset_versions(request: ApiRequest, dataset_id: UUID) -> object:
    return list(_dataset(request, dataset_id).versions.order_by("-number"))


@reads.get("/datasets/{dataset_id}/diff", response=schemas.Diff)
def diff_dataset(
    request: ApiRequest, dataset_id: UUID, query: Query[schemas.DiffQuery]
) -> schemas.Diff:
    difference = history.difference(_dataset(request, dataset_id), query.old, query.new)
    pairs, last = difference.page(after=int(query.cursor or 0), limit=query.limit)
    return schemas.Diff(
        **vars(difference.counts()),
        items=[
            schemas.ItemChange(before=old and ItemOut.of(old), after=new and ItemOut.of(new))
            for old, new in pairs
        ],
        next_cursor=str(last) if last else None,
    )


@reads.get("/datasets/{dataset_id}/export", openapi_extra=MAY_BE_CSV)
def export_dataset(
    request: ApiRequest, dataset_id: UUID, query: Query[schemas.ExportQuery]
) -> HttpResponseBase:
    dataset = _dataset(request, dataset_id)
    return exporting.export(
        actor=request.auth, dataset=dataset, version=query.version, format=query.format
    )


@reads.get("/files/{file_id}")
def download_file(request: ApiRequest, file_id: UUID) -> HttpResponseBase:
    """One of a task's input or expected files."""
    return stored_files.as_download(
        [each.id for each in request.auth.workspaces], file_id, str(file_id)
    )


@reads.get("/items/{task_id}", response=ItemOut)
def get_item(request: ApiRequest, task_id: UUID) -> ItemOut:
    return ItemOut.of(selectors.get_task(request.auth.workspaces, task_id))


@writes.post(
    "/uploads",
    response={201: schemas.UploadOut},
    openapi_extra={"requestBody": {"content": {"application/octet-stream": FILE}}},
)
def upload_file(request: ApiRequest, name: str = "upload") -> Upload:
    """The request body is the file itself. It is kept for a day, for an import to name."""
    return uploads.store_upload(
        workspace_id=request.auth.workspace().id,
        name=name,
        stream=request,
        size=int(request.headers.get("Content-Length") or 0),
    )


@writes.post("/datasets", response={201: DatasetOut})
@idempotent
def create_dataset(request: ApiRequest, body: schemas.DatasetIn) -> DatasetOut:
    workspace = request.auth.workspace(body.workspace_id)
    dataset = services.create_dataset(
        workspace=workspace,
        owner=request.auth.user,
        name=body.name,
        description=body.description,
        workflows=tagging.find(request.auth, [workspace], body.workflows),
    )
    return DatasetOut.of(dataset)


def _import_target(request: ApiRequest, body: schemas.ImportIn) -> dict[str, Any]:
    dataset = body.dataset_id and _dataset(request, body.dataset_id)
    workspace = dataset.workspace if dataset else request.auth.workspace(body.workspace_id)
    return {
        "workspace": workspace,
        "user": request.auth.user,
        "upload": uploaded(request, body.upload_id),
        "given": body,
    }


@writes.post("/datasets/import", response={201: schemas.ImportedDataset})
@idempotent
def import_file(request: ApiRequest, body: schemas.ImportIn) -> schemas.ImportedDataset:
    dataset, report = import_jobs.import_upload(**_import_target(request, body))
    return schemas.ImportedDataset.of(dataset, imported=report)


@writes.post("/datasets/imports", response={201: OperationOut})
@idempotent
def start_import(request: ApiRequest, body: schemas.ImportIn) -> OperationOut:
    """The same in the background, for a large file. Follow it at `/operations/{id}`."""
    return OperationOut.model_validate(import_jobs.start_import(**_import_target(request, body)))


@writes.patch("/datasets/{dataset_id}", response=DatasetOut)
def update_dataset(
    request: ApiRequest, dataset_id: UUID, body: schemas.DatasetChange
) -> DatasetOut:
    dataset = _dataset(request, dataset_id)
    if body.workflows is not None:
        chosen = tagging.find(request.auth, [dataset.workspace], body.workflows)
        tagging.set_workflows(dataset=dataset, chosen=chosen)
    description = dataset.description if body.description is None else body.description
    services.describe_dataset(
        dataset=dataset, name=body.name or dataset.name, description=description
    )
    return DatasetOut.of(dataset)


@writes.delete("/datasets/{dataset_id}", response=Archived)
def archive_dataset(request: ApiRequest, dataset_id: UUID) -> Archived:
    """Archives it: past runs keep their tasks, and the dashboard can bring it back."""
    services.archive_dataset(actor=request.auth, dataset=_dataset(request, dataset_id))
    return Archived(id=dataset_id, archived=True)


@writes.post("/datasets/{dataset_id}/unarchive", response=DatasetOut)
def unarchive_dataset(request: ApiRequest, dataset_id: UUID) -> DatasetOut:
    services.unarchive_dataset(
        dataset=Dataset.objects.within(request.auth.workspaces).find(dataset_id)
    )
    return DatasetOut.of(_dataset(request, dataset_id))


@writes.post("/datasets/{dataset_id}/duplicate", response={201: DatasetOut})
@idempotent
def duplicate_dataset(request: ApiRequest, dataset_id: UUID, body: schemas.CopyIn) -> DatasetOut:
    dataset = _dataset(request, dataset_id)
    return DatasetOut.of(
        history.duplicate(dataset=dataset, owner=request.auth.user, name=body.name)
    )


@writes.post("/datasets/{dataset_id}/discard", response=DatasetOut)
def discard_draft(request: ApiRequest, dataset_id: UUID) -> DatasetOut:
    services.discard_draft(actor=request.auth, dataset=(dataset := _dataset(request, dataset_id)))
    return DatasetOut.of(dataset)


@writes.post("/datasets/{dataset_id}/versions/{int:number}/restore", response=DatasetOut)
def restore_version(request: ApiRequest, dataset_id: UUID, number: int) -> DatasetOut:
    """Makes the working copy equal to a saved version."""
    version = get_object_or_404(_dataset(request, dataset_id).versions, number=number)
    history.restore(version=version)
    return DatasetOut.of(version.dataset)


@writes.post("/datasets/{dataset_id}/items/from-traces", response={201: schemas.AddedFromTraces})
@idempotent
def add_from_traces(
    request: ApiRequest, dataset_id: UUID, body: schemas.FromTracesIn
) -> schemas.AddedFromTraces:
    dataset = _dataset(request, dataset_id)
    reach = Reach.of(request.auth, dataset.workspace)
    sessions = reach.sessions().filter(id__any=body.session_ids)
    turns = list(reach.turns().filter(trace_id__any=body.trace_ids))
    if sessions.count() + len(turns) < len({*body.session_ids}) + len({*body.trace_ids}):
        raise Http404("No such session or trace in the dataset's workspace.")
    turns += from_traces.turns_of(sessions, every_turn=body.every_turn)
    added = from_traces.add_turns(
        dataset=dataset, turns=list(dict.fromkeys(turns)), keep_answers=body.keep_answers
    )
    return schemas.AddedFromTraces.model_validate(added)


@writes.put("/datasets/{dataset_id}/criteria", response=DatasetOut)
def set_criteria(request: ApiRequest, dataset_id: UUID, body: schemas.CriteriaIn) -> DatasetOut:
    dataset = _dataset(request, dataset_id)
    with transaction.atomic():
        bulk_edits.remove_own_criteria(dataset=dataset, names=body.remove_from_tasks)
        services.set_criteria(dataset=dataset, definitions=body.definitions)
    return DatasetOut.of(dataset)


@writes.post("/datasets/{dataset_id}/versions", response={201: VersionOut})
@idempotent
def save_version(request: ApiRequest, dataset_id: UUID, body: schemas.VersionIn) -> VersionOut:
    """Saves the working copy. With no unsaved changes, it answers with the latest version."""
    version = services.save_version(
        dataset=_dataset(request, dataset_id), author=request.auth.user, message=body.message
    )
    return VersionOut.model_validate(version)
