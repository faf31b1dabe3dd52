"""Reading feedback, for its list, its export and the API."""

from collections.abc import Iterator
from datetime import datetime
from typing import Self
from uuid import UUID

from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet, Value
from pydantic import Field

from apps.accounts.models import User
from apps.core.api import Schema
from apps.core.paging import Page, keyset_page, keyset_walk
from apps.core.spreadsheets import csv_chunks
from apps.feedback.answers import page_of
from apps.feedback.models import Feedback
from apps.feedback.selectors import within_reach
from apps.traces.conditions import Condition
from apps.traces.models import Label, Session
from apps.traces.reach import Reach
from apps.traces.spans import hex_id

ORDER = ("-created_at", "-id")


class EntryFilter(Schema):
    trace_id: UUID | None = None
    session_id: UUID | None = None
    positive: bool | None = None
    has_comment: bool | None = None
    workflow: str | None = Field(None, description="Its id or name")

    def holds(self) -> Q:
        given = {
            "trace_id": self.trace_id,
            "turn__session_id": self.session_id,
            "positive": self.positive,
        }
        holds = Q(**{name: value for name, value in given.items() if value is not None})
        if self.has_comment is not None:
            holds &= ~Q(comment="") if self.has_comment else Q(comment="")
        if self.workflow:
            filed = Condition(Label.Kind.WORKFLOW, "eq", self.workflow).holds("id")
            holds &= Q(Exists(Session.objects.filter(filed, id=OuterRef("turn__session_id"))))
        return holds


def entries(reach: Reach, reader: User, wanted: EntryFilter) -> QuerySet[Feedback]:
    found = Feedback.objects.within(reach.workspaces).filter(wanted.holds())
    found = found.prefetch_related("workspace", "turn", "attempt__run", "attempt__revision")
    if reach.is_whole:
        return found.annotate(is_in_reach=Value(True))
    # Anyone with a key can name any trace, so their own feedback must not show them its chat.
    own = Q(author=reader) | Q(user_id__iexact=reader.email) | Q(user_id=str(reader.id))
    is_in_reach = ExpressionWrapper(within_reach(reach), BooleanField())
    return found.annotate(is_in_reach=is_in_reach).filter(own | Q(is_in_reach=True))


def entry_page(found: QuerySet[Feedback], cursor: str | None, limit: int) -> Page[Feedback]:
    return keyset_page(found, order=ORDER, cursor=cursor, limit=limit, scope="feedback")


def is_waiting(row: Feedback) -> bool:
    return row.turn_id is None and row.attempt_id is None


def path_of(row: Feedback) -> str | None:
    """The page of what an entry is about, if the reader may open it."""
    if is_waiting(row) or not row.is_in_reach:  # type: ignore[attr-defined]
        return None
    path = page_of(row.workspace, row)
    if row.trace_id and row.span_id is not None:
        return f"{path.partition('#')[0]}&call={row.trace_id.hex}-{hex_id(row.span_id)}"
    return path


class FeedbackOut(Schema):
    id: UUID
    workspace_id: UUID
    about: Feedback.About
    trace_id: str | None
    span_id: str | None
    session_id: UUID | None
    run_id: UUID | None
    task_id: UUID | None
    user_id: str | None = Field(description="The application's end user, or a member's email")
    author_id: UUID | None = Field(description="The member, if it was given on the dashboard")
    score: float | None
    positive: bool | None
    comment: str | None
    is_waiting: bool = Field(description="Its trace has not arrived")
    path: str | None = Field(description="The page of what it is about")
    created_at: datetime
    updated_at: datetime

    @classmethod
    def of(cls, row: Feedback) -> Self:
        path, attempt = path_of(row), row.attempt
        values = {name: getattr(row, name, None) for name in cls.model_fields}
        values.update(
            trace_id=row.trace_id and row.trace_id.hex,
            span_id=None if row.span_id is None else hex_id(row.span_id),
            session_id=row.turn.session_id if row.turn and path else None,
            run_id=attempt and attempt.run_id,
            task_id=attempt and attempt.revision.task_id,
            user_id=row.user_id or None,
            comment=row.comment or None,
            is_waiting=is_waiting(row),
            path=path,
        )
        return cls(**values)


def entries_as_csv(found: QuerySet[Feedback]) -> Iterator[str]:
    rows = (dict(FeedbackOut.of(row)).values() for row in keyset_walk(found, order=ORDER))
    return csv_chunks(list(FeedbackOut.model_fields), map(list, rows))
