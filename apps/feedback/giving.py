"""Giving, changing and removing feedback, and keeping its turn's labels in step."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet

from apps.accounts.models import User, Workspace
from apps.feedback.models import Feedback
from apps.runs.models import Attempt
from apps.traces.finishing import when_finished
from apps.traces.intake import masker_of
from apps.traces.labels import relabel
from apps.traces.locks import lock_sessions, lock_turns
from apps.traces.models import Label, Turn

About = Feedback.About
LABEL_REF = UUID("feedbac0-0000-4000-8000-000000000000")
HIGH_FROM = 0.5
LONGEST_COMMENT = 10_000
LONGEST_USER_ID = 200  # As on a span.
NOTHING: Mapping[str, Any] = {"score": None, "positive": None, "comment": ""}


@dataclass(frozen=True)
class Subject:
    """A session is named by any one of its traces."""

    about: str
    trace_id: UUID | None = None
    span_id: int | None = None
    attempt_id: int | None = None


class Given(NamedTuple):
    feedback: Feedback
    is_new: bool


def give(
    *, workspace: Workspace, subject: Subject, giver: User | str, said: Mapping[str, Any]
) -> Given:
    """`giver` is a member or an application's user id. What `said` leaves out keeps its value.

    Feedback with nothing left in it is removed.
    """
    mask = masker_of(workspace).mask_text
    if "comment" in said:
        said = {**said, "comment": mask((said["comment"] or "").strip())}
    fresh = Feedback(workspace=workspace, **vars(subject))
    if isinstance(giver, User):
        fresh.author, fresh.user_id = giver, giver.email
    else:
        fresh.user_id = mask(giver)[:LONGEST_USER_ID]
    with transaction.atomic():
        fresh.turn = _lock(workspace, subject)
        earlier = list(_same_as(fresh))
        touched = {fresh.turn_id, *(each.turn_id for each in earlier)}
        feedback = _merge(earlier) if earlier else fresh
        if feedback.turn_id is None:
            feedback.turn, feedback.trace_id = fresh.turn, fresh.trace_id
        for name, value in said.items():
            setattr(feedback, name, value)
        if any(getattr(feedback, name) != blank for name, blank in NOTHING.items()):
            feedback.save()
        elif earlier and said:
            Feedback.objects.filter(id=feedback.id).delete()
        else:
            raise ValidationError("Give a score, a yes or no, or a comment.")
        _relabel(touched)
    return Given(feedback, not earlier)


def _lock(workspace: Workspace, subject: Subject) -> Turn | None:
    """The session too, since feedback on it may hang on another of its turns."""
    if subject.attempt_id:
        Attempt.objects.select_for_update(no_key=True).only("id").get(id=subject.attempt_id)
        return None
    assert subject.trace_id
    turns = lock_turns(workspace.id, [subject.trace_id])
    lock_sessions(turn.session_id for turn in turns)
    return next(iter(turns), None)


def _same_as(row: Feedback) -> QuerySet[Feedback]:
    """From the same person about the same thing, the last changed first."""
    found = Feedback.objects.filter(
        Q(author=row.author_id) if row.author_id else Q(author=None, user_id=row.user_id),
        workspace_id=row.workspace_id,
        about=row.about,
        span_id=row.span_id,
    ).order_by("-updated_at")
    if row.attempt_id:
        return found.filter(attempt_id=row.attempt_id)
    if row.about == About.SESSION and row.turn:
        turns = Turn.objects.filter(session_id=row.turn.session_id)
        return found.filter(trace_id__in=turns.values("trace_id"))
    return found.filter(trace_id=row.trace_id)


def _merge(rows: list[Feedback]) -> Feedback:
    """There are several once traces turn out to be of one session. The first's word counts."""
    kept, *others = rows
    for other in others:
        for name, blank in NOTHING.items():
            if getattr(kept, name) == blank:
                setattr(kept, name, getattr(other, name))
        other.delete()
    return kept


def label_value(positive: bool | None, score: float | None) -> str:
    if positive is not None:
        return "yes" if positive else "no"
    if score is not None:
        return "high" if score >= HIGH_FROM else "low"
    return "comment"


def _relabel(turn_ids: Collection[int | None]) -> None:
    if turns := Turn.objects.in_bulk(filter(None, turn_ids)):
        said = Feedback.objects.filter(turn_id__any=list(turns))
        values = {
            (turns[turn_id], label_value(positive, score))
            for turn_id, positive, score in said.values_list("turn_id", "positive", "score")
        }
        relabel(list(turns.values()), Label.Kind.FEEDBACK, LABEL_REF, "Feedback", values)


@when_finished
def place_waiting(workspace_id: UUID, turn_ids: list[int]) -> None:
    """Feedback on a session is looked at again, since a late span may have joined two."""
    finished = Turn.objects.filter(id__any=turn_ids)
    unsettled = Feedback.objects.filter(
        Q(turn=None) | Q(about=About.SESSION),
        workspace_id=workspace_id,
        trace_id__in=finished.values("trace_id"),
    )
    if not (trace_ids := set(unsettled.values_list("trace_id", flat=True))):
        return
    turns = list(finished.filter(trace_id__any=list(trace_ids)))
    lock_sessions(turn.session_id for turn in turns)
    touched: set[int | None] = {turn.id for turn in turns}
    for turn in turns:
        unsettled.filter(trace_id=turn.trace_id).update(turn=turn)
    for row in unsettled.select_related("turn"):
        if len(same := list(_same_as(row))) > 1:
            touched |= {each.turn_id for each in same}
            _merge(same).save(update_fields=list(NOTHING))
    _relabel(touched)


def remove(rows: QuerySet[Feedback]) -> int:
    """Returns how many went."""
    found = list(rows.select_related("workspace"))
    for row in found:
        with transaction.atomic():
            turn = _lock(row.workspace, Subject(row.about, row.trace_id, None, row.attempt_id))
            row.delete()
            _relabel([turn.id] if turn else [])
    return len(found)
