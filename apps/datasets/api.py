from uuid import UUID

from django.db import transaction
from django.http import Http404
from django.shortcuts import get_object_or_404
from ninja import Query

from apps.accounts.api_access import ApiRequest, WorkspaceScope, idempotent, uploaded
from apps.core import uploads
from apps.core.api import Paged, router
from apps.core.models import Upload
from apps.core.paging import keyset_page
from apps.datasets import from_traces, importing, schemas, selectors, services
from apps.datasets.content import TaskContent
from apps.datasets.models import Dataset
from apps.datasets.schemas import DatasetOut, DatasetRow, ItemOut, VersionOut
from apps.grading.definitions import as_stored
from apps.traces.reach import Reach

reads, writes = router("Datasets"), router("Datasets")


def _dataset(request: ApiRequest, dataset_id: UUID) -> Dataset:
    return selectors.datasets(request.auth.workspaces).find(dataset_id)


@reads.get("/datasets", response=list[DatasetRow])
def list_datasets(request: ApiRequest, scope: Query[WorkspaceScope]) -> list[DatasetRow]:
    found = selectors.datasets(scope.workspaces(request.auth)).order_by("-id")
    org_id = request.auth.organization.id
    return [DatasetRow(**DatasetRow.fields_of(dataset, org_id)) for dataset in found]


@reads.get("/datasets/{dataset_id}", response=DatasetOut)
def get_dataset(request: ApiRequest, dataset_id: UUID) -> DatasetOut:
    return DatasetOut.of(_dataset(request, dataset_id))


@reads.get("/datasets/{dataset_id}/items", response=Paged[ItemOut])
def list_items(
    request: ApiRequest, dataset_id: UUID, query: Query[schemas.ItemQuery]
) -> Paged[ItemOut]:
    dataset = _dataset(request, dataset_id)
    tasks = selectors.draft_tasks(dataset)
    if query.version:
        tasks = get_object_or_404(dataset.versions, number=query.version).tasks()
    # By position alone, so that a task edited during a walk is not met twice.
    page = keyset_page(
        tasks, order=["position"], cursor=query.cursor, limit=query.limit, scope=dataset.id
    )
    return Paged(items=[ItemOut.of(task) for task in page], next_cursor=page.next_cursor)


@reads.get("/datasets/{dataset_id}/versions", response=list[VersionOut])
def list_versions(request: ApiRequest, dataset_id: UUID) -> object:
    return list(_dataset(request, dataset_id).versions.order_by("-number"))


@reads.get("/items/{task_id}", response=ItemOut)
def get_item(request: ApiRequest, task_id: UUID) -> ItemOut:
    return ItemOut.of(selectors.get_task(request.auth.workspaces, task_id))


@writes.post("/uploads", response={201: schemas.UploadOut})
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
    dataset = services.create_dataset(
        workspace=request.auth.workspace(body.workspace_id),
        owner=request.auth.user,
        name=body.name,
        description=body.description,
    )
    return DatasetOut.of(dataset)


@writes.post("/datasets/import", response={201: schemas.ImportedDataset})
@idempotent
@transaction.atomic
def import_file(request: ApiRequest, body: schemas.ImportIn) -> schemas.ImportedDataset:
    upload = uploaded(request, body.upload_id)
    if body.dataset_id:
        dataset = _dataset(request, body.dataset_id)
    else:
        workspace = request.auth.workspace(body.workspace_id)
        name = body.name or upload.name
        dataset = services.create_dataset(workspace=workspace, owner=request.auth.user, name=name)
    with upload.file.open("rb") as file:
        report = importing.import_tasks(
            dataset=dataset, file=file, choice=body.choice, replace=body.replace
        )
    return schemas.ImportedDataset.of(dataset, imported=report)


@writes.post("/datasets/{dataset_id}/items", response={201: ItemOut})
@idempotent
def create_item(request: ApiRequest, dataset_id: UUID, body: schemas.ItemIn) -> ItemOut:
    content = TaskContent(
        prompt=body.prompt,
        golden=body.golden or None,
        context=body.context,
        metadata=body.metadata,
        criteria=as_stored(body.criteria),
    )
    return ItemOut.of(services.add_task(dataset=_dataset(request, dataset_id), content=content))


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
