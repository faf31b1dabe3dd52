"""A workflow's failing chats, and a dataset made from a sample of its chats."""

from typing import NamedTuple
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from apps.accounts.actors import Actor
from apps.datasets.from_traces import add_turns
from apps.datasets.models import Dataset
from apps.datasets.services import create_dataset
from apps.overview.workflows.usage import DISLIKED, narrowed
from apps.traces.filters import TraceFilter
from apps.traces.models import Label, Session, Turn
from apps.traces.selectors import SESSION_ORDER
from apps.workflows.filing import MOST_COMPARED, pick_varied
from apps.workflows.models import Workflow

USUAL_SIZE, LARGEST_SIZE = 50, 500
BAD_MARKS = Label.objects.filter(
    kind__in=(Label.Kind.FEEDBACK, Label.Kind.REVIEW, Label.Kind.MONITOR),
    value__in=(*DISLIKED, "fail"),
)
# Beside an OR, EXISTS would first gather every bad mark in the deployment.
BAD_MARK = Subquery(BAD_MARKS.filter(session_id=OuterRef("id")).values("kind")[:1])
IS_FAILING = Q(errors__gt=0) | Q(IsNull(BAD_MARK, False))


class Built(NamedTuple):
    dataset: Dataset
    tasks: int
    failures: int


def build_dataset(
    *, actor: Actor, workflow: Workflow, wanted: TraceFilter, name: str, size: int
) -> Built:
    """Its tasks are left in the draft, with no expected answers: many of the answers were bad."""
    with_text = Turn.objects.exclude(input_span=None).filter(session_id=OuterRef("id"))
    chats = narrowed(wanted, workflow.id).sessions().filter(Exists(with_text))
    failing = _varied(workflow, chats.filter(IS_FAILING), size)
    rest = _varied(workflow, chats.exclude(IS_FAILING), size - len(failing))
    if not (failing or rest):
        raise ValidationError("No chat of this workflow in that period has text from its user.")
    with transaction.atomic():
        dataset = create_dataset(
            workspace=workflow.workspace, owner=actor.user, name=name, workflows=[workflow]
        )
        added = add_turns(dataset=dataset, turns=_telling_turns(failing + rest), keep_answers=False)
    return Built(dataset, added.added, min(len(failing), added.added))


def _varied(workflow: Workflow, chats: QuerySet[Session], count: int) -> list[UUID]:
    latest = chats.order_by(*SESSION_ORDER).values_list("id", flat=True)[:MOST_COMPARED]
    return pick_varied(workflow.workspace, latest, count) if count else []


def _telling_turns(session_ids: list[UUID]) -> list[Turn]:
    """Of each chat, the last turn that was marked bad, else that erred, else its last."""
    turns = Turn.objects.filter(session_id__any=session_ids).exclude(input_span=None)
    is_marked = Exists(BAD_MARKS.filter(session_id=OuterRef("session_id"), turn=OuterRef("id")))
    ranked = turns.annotate(is_marked=is_marked, erred=Q(errors__gt=0))
    best = ranked.order_by("session_id", "-is_marked", "-erred", "-started_at")
    by_session = {turn.session_id: turn for turn in best.distinct("session_id")}
    return [by_session[each] for each in session_ids if each in by_session]
