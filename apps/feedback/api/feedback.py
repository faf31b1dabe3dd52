import re
from datetime import datetime
from typing import Annotated, Any, Self
from uuid import UUID

from django.http import HttpResponse
from ninja import Query
from pydantic import ConfigDict, Field, StrictBool, field_validator, model_validator

from apps.accounts.api_access import ApiRequest, WorkspaceScope, idempotent
from apps.accounts.models import Workspace
from apps.core.api import Input, Paged, Paging, Schema, json_response, router
from apps.feedback import giving
from apps.feedback.entries import EntryFilter, FeedbackOut, entries, entry_page
from apps.feedback.giving import About, Subject
from apps.traces.reach import Reach
from apps.traces.spans import hex_id, span_id_of

reads, writes, intake = router("Feedback"), router("Feedback"), router("Feedback")
TRACE_ID = re.compile(r"[\da-f]{32}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.ASCII | re.I)
SPAN_ID = re.compile(r"[\da-f]{16}", re.ASCII | re.I)


class FeedbackIn(Input):
    """Of score, positive and comment, one left out keeps its value, and null clears it."""

    trace_id: str = Field(description="32 hex digits, with or without a UUID's dashes")
    span_id: str | None = Field(None, description="16 hex digits, for one call of the trace")
    whole_session: StrictBool | None = Field(None, description="For the trace's whole session")
    user_id: str | None = Field(None, max_length=giving.LONGEST_USER_ID)
    score: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    positive: StrictBool | None = None
    comment: str | None = Field(None, max_length=giving.LONGEST_COMMENT)

    @field_validator("trace_id")
    @classmethod
    def is_trace_id(cls, text: str) -> str:
        if not (TRACE_ID.fullmatch(text) and UUID(text).int):
            raise ValueError("a trace id is 32 hex digits, and not all zeros")
        return text

    @field_validator("span_id")
    @classmethod
    def is_span_id(cls, text: str | None) -> str | None:
        if text is not None and not (SPAN_ID.fullmatch(text) and span_id_of(text)):
            raise ValueError("a span id is 16 hex digits, and not all zeros")
        return text

    @field_validator("user_id", mode="before")
    @classmethod
    def may_be_a_number(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @model_validator(mode="after")
    def is_about_one_thing(self) -> Self:
        if self.span_id and self.whole_session:
            raise ValueError("give spanId or wholeSession, not both")
        return self

    def subject(self) -> Subject:
        if self.span_id:
            return Subject(About.CALL, UUID(self.trace_id), span_id_of(self.span_id))
        return Subject(About.SESSION if self.whole_session else About.TURN, UUID(self.trace_id))


class WorkspaceFeedbackIn(FeedbackIn):
    workspace_id: UUID | None = None


class FeedbackReceipt(Schema):
    """Of score, positive and comment it has those that were sent, as they were stored."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    id: UUID
    about: About
    trace_id: str
    span_id: str | None
    user_id: str | None
    score: float | None = None
    positive: bool | None = None
    comment: str | None = None
    created_at: datetime
    updated_at: datetime


class FeedbackQuery(EntryFilter, WorkspaceScope, Paging):
    pass


def _receive(workspace: Workspace, body: FeedbackIn) -> HttpResponse:
    said = body.model_dump(include=body.model_fields_set & {*giving.NOTHING})
    row, is_new = giving.give(
        workspace=workspace, subject=body.subject(), giver=body.user_id or "", said=said
    )
    receipt = FeedbackReceipt(
        trace_id=UUID(body.trace_id).hex,
        span_id=None if row.span_id is None else hex_id(row.span_id),
        user_id=row.user_id or None,
        # A key that may only send must not read back what was said before.
        **{name: getattr(row, name) for name in ("id", "about", "created_at", "updated_at", *said)},
    )
    return json_response(receipt.model_dump(exclude_unset=True), 201 if is_new else 200)


@intake.post("/feedback", response={200: FeedbackReceipt, 201: FeedbackReceipt})
@idempotent
def send_feedback(request: ApiRequest, body: FeedbackIn) -> HttpResponse:
    """Into the key's workspace, even before the trace. Sending it again updates it."""
    return _receive(request.auth.workspace(), body)


@writes.post("/feedback", response={200: FeedbackReceipt, 201: FeedbackReceipt})
@idempotent
def send_feedback_to_workspace(request: ApiRequest, body: WorkspaceFeedbackIn) -> HttpResponse:
    """As `POST /api/v1/feedback`, into any of the key's workspaces."""
    return _receive(request.auth.workspace(body.workspace_id), body)


@reads.get("/feedback", response=Paged[FeedbackOut])
def list_feedback(request: ApiRequest, query: Query[FeedbackQuery]) -> Paged[FeedbackOut]:
    """Newest first, in the key's workspace unless `workspaceScope` says otherwise."""
    actor = request.auth
    workspaces = query.workspaces_or_own(actor)
    found = entries(Reach.of(actor, workspaces), actor.user, query)
    page = entry_page(found, query.cursor, query.limit)
    return Paged(items=[FeedbackOut.of(row) for row in page], next_cursor=page.next_cursor)
