"""Saved views, and exports of what a filter finds."""

from typing import Annotated, Literal
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponseBase
from ninja import Query
from pydantic import Field, StringConstraints

from apps.accounts.api_access import ApiRequest, WorkspaceScope, idempotent
from apps.core.api import MAY_BE_CSV, Archived, Input, Schema, router
from apps.core.errors import ApiError
from apps.traces import exports, saved_views
from apps.traces.conditions import MOST_CONDITIONS
from apps.traces.filters import LONGEST_QUERY, TraceFilter
from apps.traces.models import SavedView
from apps.traces.reach import Reach
from apps.traces.schemas import ConditionIn, TraceQuery

reads, writes = router("Traces"), router("Traces")


class TraceExportQuery(TraceQuery):
    format: Literal["csv", "otlp"] = Field(default="csv", description="Sessions, or their spans")


class SavedViewOut(Schema):
    id: UUID
    workspace_id: UUID
    name: str
    query: str = Field(description="The Traces page's")


class SavedViewIn(Input):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    query: str = Field(default="", max_length=LONGEST_QUERY, description="Words that were said")
    filters: list[ConditionIn] = Field(default=[], max_length=MOST_CONDITIONS)
    workspace_id: UUID | None = None


@reads.get("/exports/traces", openapi_extra=MAY_BE_CSV)
def export_traces(request: ApiRequest, query: Query[TraceExportQuery]) -> HttpResponseBase:
    wanted = query.wanted(request.auth)
    return exports.export(request.auth, wanted, wanted.sessions(), as_otlp=query.format == "otlp")


@reads.get("/views", response=list[SavedViewOut])
def list_saved_views(request: ApiRequest, scope: Query[WorkspaceScope]) -> list[SavedView]:
    """Only a reader of all traces has any."""
    return list(saved_views.visible(Reach.of(request.auth, scope.workspaces(request.auth))))


@writes.post("/views", response={201: SavedViewOut})
@idempotent
def save_view(request: ApiRequest, body: SavedViewIn) -> SavedViewOut:
    """It replaces a view of the same name."""
    reach = Reach.of(request.auth, request.auth.workspace(body.workspace_id))
    if not reach.is_whole:
        raise ApiError(403, "Only someone who can read all traces can save a view.")
    asked = TraceQuery().model_copy(update={"filters": body.filters})
    wanted = TraceFilter(reach, asked.period(), body.query.strip(), asked.conditions())
    pairs = [("q", wanted.query), *(("f", str(each)) for each in wanted.conditions)]
    query = urlencode([pair for pair in pairs if pair[1]])
    return SavedViewOut.model_validate(saved_views.save(reach.workspaces[0], body.name, query))


@writes.delete("/views/{view_id}", response=Archived)
def delete_view(request: ApiRequest, view_id: UUID) -> Archived:
    saved_views.delete(request.auth, saved_views.visible(Reach.of(request.auth)).find(view_id))
    return Archived(id=view_id, archived=True)
