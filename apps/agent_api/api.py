"""`/v1/agents`: agents, and their tuning and evaluation sets."""

import json
import re
from typing import IO, Annotated, Any, cast
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.http.multipartparser import MultiPartParserError
from ninja import Router
from pydantic import Field

from apps.accounts import audit
from apps.accounts.api_access import ApiRequest, KeyAuth
from apps.accounts.models import Capability
from apps.agent_api import schemas, services, types
from apps.agent_api.models import AgentDataset
from apps.agent_api.types import Kind
from apps.agents.catalogue import agents
from apps.agents.models import Agent
from apps.core.api import explain
from apps.core.paging import keyset_page
from apps.core.spreadsheets import download, line_chunks
from apps.core.text import as_text, storable
from apps.core.uploads import check_upload_size
from apps.datasets import selectors
from apps.datasets.models import Version

router = Router(tags=["Agents"], by_alias=True)
WRITER = KeyAuth(Capability.WRITE)
DATASETS = "/agents/{agent_id}/datasets/{kind}"
DATASET = DATASETS + "/{dataset_name}"


def explain_in_detail(request: HttpRequest, error: Exception) -> HttpResponse:
    """The other APIs' refusals, in the shape and statuses that this one's client reads."""
    usual = explain(request, error)
    body, status = json.loads(usual.content), 422 if usual.status_code == 400 else usual.status_code
    details = (f"{each['path']}: {each['message']}" for each in body.get("details", ()))
    response = JsonResponse({"detail": "\n".join(details) or body["error"]}, status=status)
    if "Retry-After" in usual:
        response["Retry-After"] = usual["Retry-After"]
    if status == 409:
        response["x-should-retry"] = "false"
    return response


def _agent(request: ApiRequest, agent_id: UUID) -> Agent:
    return agents(request.auth.workspaces).find(agent_id)


def _apply(agent: Agent, given: schemas.Settings) -> None:
    values = given.model_dump(include=set(schemas.Settings.model_fields), exclude_unset=True)
    if "system_prompt" in values:
        agent.instructions = values.pop("system_prompt") or ""
    if "llm_model_id" in values:
        agent.model = "" if (model := values.pop("llm_model_id")) in (None, "default") else model
    agent.settings = _merged(agent.settings, values)
    agent.save()


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


@router.post("/agents", response=schemas.AgentCreated, auth=WRITER)
def create_agent(request: ApiRequest, body: schemas.AgentIn) -> schemas.AgentCreated:
    workspace, owner = request.auth.workspace(), request.auth.user
    agent = Agent(
        workspace=workspace, owner=owner, name=body.name, description=body.description or ""
    )
    _apply(agent, body)
    return schemas.AgentCreated(id=agent.id, datastore_ids=body.datastore_ids or [])


@router.get("/agents", response=schemas.AgentList)
def list_agents(
    request: ApiRequest,
    cursor: str | None = None,
    limit: Annotated[int, Field(ge=1, le=1000)] = 1000,
) -> object:
    found = agents(request.auth.workspace())
    page = keyset_page(found, order=["id"], cursor=cursor, limit=limit, scope="agents")
    return {"agents": page.items, "next_cursor": page.next_cursor, "total_count": found.count()}


@router.get("/agents/{agent_id}/metadata", response=schemas.AgentMetadata)
def agent_metadata(request: ApiRequest, agent_id: UUID) -> object:
    agent = _agent(request, agent_id)
    return agent.settings | {
        "name": agent.name,
        "description": agent.description,
        "system_prompt": agent.instructions or None,
        "llm_model_id": agent.model or None,
        "datastore_ids": agent.settings.get("datastore_ids") or [],
    }


@router.put("/agents/{agent_id}", response=dict[str, Any], auth=WRITER)
@transaction.atomic
def update_agent(request: ApiRequest, agent_id: UUID, body: schemas.Settings) -> object:
    _apply(agents(request.auth.workspaces).select_for_update(no_key=True).find(agent_id), body)
    return {}


@router.delete("/agents/{agent_id}", response=dict[str, Any], auth=WRITER)
def delete_agent(request: ApiRequest, agent_id: UUID) -> object:
    services.delete_agent(actor=request.auth, agent=_agent(request, agent_id))
    return {}


def _upload(request: ApiRequest) -> tuple[dict[str, str], services.Rows]:
    check_upload_size(int(request.headers.get("Content-Length") or 0))
    if request.content_type != "multipart/form-data":
        raise ValidationError("Send dataset_type and file as multipart/form-data.")
    try:
        # Django reads a form only from a POST, and an append is a PUT.
        is_post = request.method == "POST"
        form, files = (
            (request.POST, request.FILES)
            if is_post
            else request.parse_file_upload(request.META, request)
        )
    except MultiPartParserError as error:
        raise ValidationError(f"The form cannot be read: {error}") from None
    fields = {name: storable(str(value)) for name, value in form.items()}
    if fields.get("dataset_type") not in types.REQUIRED:
        raise ValidationError(f"dataset_type must be one of {', '.join(types.REQUIRED)}.")
    if len(uploads := files.getlist("file")) != 1:
        raise ValidationError("Send one file, in the part named file.")
    is_retry = request.headers.get("X-Stainless-Retry-Count", "0") != "0"
    return fields, services.Rows(fields["dataset_type"], cast(IO[bytes], uploads[0].file), is_retry)


@router.post(DATASETS, response=schemas.DatasetWritten, auth=WRITER)
def create_dataset(request: ApiRequest, agent_id: UUID, kind: Kind) -> schemas.DatasetWritten:
    agent, (fields, rows) = _agent(request, agent_id), _upload(request)
    link = services.create(
        actor=request.auth, agent=agent, kind=kind, name=fields.get("dataset_name", ""), rows=rows
    )
    return schemas.DatasetWritten.of(link)


@router.get(DATASETS, response=schemas.DatasetList)
def list_datasets(
    request: ApiRequest, agent_id: UUID, kind: Kind, dataset_name: str | None = None
) -> schemas.DatasetList:
    """An entry for each version."""
    links = services.links_of(_agent(request, agent_id), kind)
    by_id = {
        link.dataset_id: link
        for link in (links.filter(name=dataset_name) if dataset_name else links)
    }
    versions = Version.objects.filter(dataset__in=by_id).order_by("dataset_id", "number")
    summaries = [schemas.VersionMetadata.of(by_id[each.dataset_id], each) for each in versions]
    return schemas.DatasetList(dataset_summaries=summaries, total_count=len(summaries))


@router.put(DATASET, response=schemas.DatasetWritten, auth=WRITER)
def append_rows(
    request: ApiRequest, agent_id: UUID, kind: Kind, dataset_name: str
) -> schemas.DatasetWritten:
    agent, (_, rows) = _agent(request, agent_id), _upload(request)
    link = services.append(
        actor=request.auth, agent=agent, kind=kind, name=storable(dataset_name), rows=rows
    )
    return schemas.DatasetWritten.of(link)


def _version(
    request: ApiRequest, agent_id: UUID, kind: str, name: str, wanted: str | None
) -> tuple[AgentDataset, Version]:
    link = services.get_link(_agent(request, agent_id), kind, storable(name))
    named = re.fullmatch(r"v(\d{10})", wanted or schemas.version_name(link.dataset.latest_version))
    for version in link.dataset.versions.filter(number=int(named[1]) if named else 0):
        return link, version
    raise Http404("The dataset has no such version.")


@router.get(DATASET)
def stream_rows(
    request: ApiRequest, agent_id: UUID, kind: Kind, dataset_name: str, version: str | None = None
) -> HttpResponseBase:
    """JSON Lines. `batch_size` is accepted, and changes nothing in what arrives."""
    link, saved = _version(request, agent_id, kind, dataset_name, version)
    audit.record(
        request.auth, "dataset.exported", link.dataset.name, after={"version": saved.number}
    )
    rows = (as_text(types.as_row(link.type, task)) for _, task in selectors.walk(saved.tasks()))
    return download(f"{link.name}.jsonl", line_chunks(rows))


@router.get(DATASET + "/metadata", response=schemas.VersionMetadata)
def dataset_metadata(
    request: ApiRequest, agent_id: UUID, kind: Kind, dataset_name: str, version: str | None = None
) -> schemas.VersionMetadata:
    return schemas.VersionMetadata.of(*_version(request, agent_id, kind, dataset_name, version))


@router.delete(DATASET, response=dict[str, Any], auth=WRITER)
def delete_dataset(request: ApiRequest, agent_id: UUID, kind: Kind, dataset_name: str) -> object:
    link = services.get_link(_agent(request, agent_id), kind, storable(dataset_name))
    services.delete(actor=request.auth, link=link)
    return {}
