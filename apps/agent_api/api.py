"""`/v1/agents`: agents, their tuning and evaluation sets, and their evaluation jobs."""

import json
import re
from typing import IO, Annotated, Any, cast
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.http import (
    Http404,
    HttpRequest,
    HttpResponse,
    HttpResponseBase,
    JsonResponse,
    QueryDict,
)
from django.http.multipartparser import MultiPartParserError
from django.utils.datastructures import MultiValueDict
from ninja import Router
from pydantic import Field

from apps.accounts import audit
from apps.accounts.api_access import ApiRequest, KeyAuth
from apps.accounts.models import Capability
from apps.agent_api import job_schemas, jobs, schemas, services, types
from apps.agent_api.judges import METRICS
from apps.agent_api.models import AgentDataset
from apps.agent_api.results import bring_up_to_date, with_results_saved
from apps.agent_api.types import Kind
from apps.agents.catalogue import agents
from apps.agents.models import Agent
from apps.core.api import FILE
from apps.core.api_errors import explain
from apps.core.paging import keyset_page
from apps.core.spreadsheets import download, line_chunks
from apps.core.text import as_text, storable
from apps.core.uploads import check_upload_size
from apps.datasets import selectors
from apps.datasets.models import Version
from apps.runs.services import stop_run

router = Router(tags=["Agents"], by_alias=True)
WRITER = KeyAuth(Capability.WRITE)
DATASETS = "/agents/{agent_id}/datasets/{kind}"
DATASET = DATASETS + "/{dataset_name}"
JOBS = "/agents/{agent_id}/evaluate/jobs"
JOB_TEXTS = ("evalset_name", "llm_model_id", "judge_model", "notes", "override_configuration")
TEXT = {"type": "string"}
ROWS = {"file": FILE["schema"], "dataset_type": TEXT | {"enum": list(types.REQUIRED)}}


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
def get_agent_metadata(request: ApiRequest, agent_id: UUID) -> object:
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


def _form(request: ApiRequest) -> tuple[QueryDict, "MultiValueDict[str, UploadedFile[Any]]"]:
    check_upload_size(int(request.headers.get("Content-Length") or 0))
    if request.content_type != "multipart/form-data":
        raise ValidationError("Send the fields as multipart/form-data.")
    try:
        # Django reads a form only from a POST, and an append is a PUT.
        if request.method == "POST":
            return request.POST, request.FILES
        return request.parse_file_upload(request.META, request)
    except MultiPartParserError as error:
        raise ValidationError(f"The form cannot be read: {error}") from None


def _takes_form(**fields: object) -> dict[str, Any]:
    """What `_form` reads, for the OpenAPI document."""
    form = {"schema": {"type": "object", "properties": fields}}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": form}}}


def _is_retry(request: ApiRequest) -> bool:
    return request.headers.get("X-Stainless-Retry-Count", "0") != "0"


def _rows(request: ApiRequest, type: str, upload: "UploadedFile[Any]") -> services.Rows:
    return services.Rows(type, cast(IO[bytes], upload.file), _is_retry(request))


def _upload(request: ApiRequest) -> tuple[dict[str, str], services.Rows]:
    form, files = _form(request)
    fields = {name: storable(str(value)) for name, value in form.items()}
    if fields.get("dataset_type") not in types.REQUIRED:
        raise ValidationError(f"dataset_type must be one of {', '.join(types.REQUIRED)}.")
    if len(uploads := files.getlist("file")) != 1:
        raise ValidationError("Send one file, in the part named file.")
    return fields, _rows(request, fields["dataset_type"], uploads[0])


@router.post(
    DATASETS,
    response=schemas.DatasetWritten,
    auth=WRITER,
    openapi_extra=_takes_form(**ROWS, dataset_name=TEXT),
)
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


@router.put(
    DATASET, response=schemas.DatasetWritten, auth=WRITER, openapi_extra=_takes_form(**ROWS)
)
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
    agent = _agent(request, agent_id)
    if not wanted:
        bring_up_to_date(agent, storable(name))
    link = services.get_link(agent, kind, storable(name))
    named = re.fullmatch(r"v(\d{10})", wanted or schemas.version_name(link.dataset.latest_version))
    if named and (version := link.dataset.versions.filter(number=int(named[1])).first()):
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
def get_dataset_metadata(
    request: ApiRequest, agent_id: UUID, kind: Kind, dataset_name: str, version: str | None = None
) -> schemas.VersionMetadata:
    return schemas.VersionMetadata.of(*_version(request, agent_id, kind, dataset_name, version))


@router.delete(DATASET, response=dict[str, Any], auth=WRITER)
def delete_dataset(request: ApiRequest, agent_id: UUID, kind: Kind, dataset_name: str) -> object:
    link = services.get_link(_agent(request, agent_id), kind, storable(dataset_name))
    services.delete(actor=request.auth, link=link)
    return {}


@router.post(
    "/agents/{agent_id}/evaluate",
    response=job_schemas.JobCreated,
    auth=WRITER,
    openapi_extra=_takes_form(
        metrics={"type": "array", "items": {"type": "string", "enum": list(METRICS)}},
        evalset_file=FILE["schema"],
        **dict.fromkeys(JOB_TEXTS, TEXT),
    ),
)
def create_job(request: ApiRequest, agent_id: UUID) -> object:
    agent, (form, files) = _agent(request, agent_id), _form(request)
    if len(uploads := files.getlist("evalset_file")) > 1:
        raise ValidationError("Send one evalset_file.")
    asked = jobs.JobRequest(
        metrics=form.getlist("metrics[]") + form.getlist("metrics"),
        evalset_file=_rows(request, "evaluation_set", uploads[0]) if uploads else None,
        file_name=(uploads[0].name or "") if uploads else "",
        is_retry=_is_retry(request),
        **{name: storable(form.get(name, "")) for name in JOB_TEXTS},
    )
    job = jobs.start_job(actor=request.auth, agent=agent, asked=asked)
    return job_schemas.JobCreated(id=job.id, run_id=job.run_id)


@router.get(JOBS, response=job_schemas.JobList)
def list_jobs(request: ApiRequest, agent_id: UUID) -> object:
    """Newest first."""
    found = jobs.jobs_of(_agent(request, agent_id))
    return {"evaluation_rounds": [job_schemas.Round.of(with_results_saved(job)) for job in found]}


@router.get(JOBS + "/{job_id}/metadata", response=job_schemas.JobMetadata)
def get_job_metadata(request: ApiRequest, agent_id: UUID, job_id: UUID) -> object:
    return job_schemas.JobMetadata.of(
        with_results_saved(jobs.get_job(_agent(request, agent_id), job_id))
    )


@router.post(JOBS + "/{job_id}/cancel", response=dict[str, Any], auth=WRITER)
def cancel_job(request: ApiRequest, agent_id: UUID, job_id: UUID) -> object:
    """Changes nothing in a job that has ended."""
    stop_run(run=jobs.get_job(_agent(request, agent_id), job_id).run)
    return {}
