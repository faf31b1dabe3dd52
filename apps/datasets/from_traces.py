"""Real requests as tasks, each with its conversation so far and a link back."""

from collections.abc import Sequence
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet, prefetch_related_objects

from apps.core.batches import batched
from apps.datasets import drafts, selectors, services
from apps.datasets.content import TaskContent
from apps.datasets.models import Dataset
from apps.traces.conversation import Exchange, exchanges
from apps.traces.models import Session, Turn

MOST_TURNS = 2000
AT_ONCE = 100


class Added(NamedTuple):
    added: int
    already_there: int
    without_text: int


def turns_of(sessions: QuerySet[Session], *, every_turn: bool) -> list[Turn]:
    """With `every_turn` off, each session's last turn in which the user said something."""
    ids = list(sessions.values_list("id", flat=True)[: MOST_TURNS + 1])
    turns = Turn.objects.filter(session_id__any=ids)
    if not every_turn:
        turns = (
            turns.exclude(input_span=None)
            .order_by("session_id", "-started_at")
            .distinct("session_id")
        )
    found = list(turns[: MOST_TURNS + 1])
    if max(len(ids), len(found)) > MOST_TURNS:
        raise ValidationError(
            f"That is over {MOST_TURNS:,} turns. Narrow the filter, or tick rows."
        )
    return sorted(found, key=lambda turn: (turn.started_at, turn.id))


def as_task(exchange: Exchange, *, keep_answer: bool) -> TaskContent:
    turn = exchange.turn
    return TaskContent(
        prompt=exchange.question,
        golden=(keep_answer and exchange.answer) or None,
        earlier_messages=exchange.earlier_messages(),
        context={"knowledge": exchange.passages} if exchange.passages else {},
        metadata={"agent": turn.agent} if turn.agent else {},
        origin={
            "sessionId": str(turn.session_id),
            "traceId": turn.trace_id.hex,
            # So that an erasure finds the task even after the session has expired.
            "userIds": turn.session.facet("user"),
        },
    )


@transaction.atomic
def add_turns(*, dataset: Dataset, turns: Sequence[Turn], keep_answers: bool) -> Added:
    services.lock(dataset)
    copied = selectors.draft_tasks(dataset).filter(origin__isnull=False)
    present = set(copied.values_list("origin__traceId", flat=True))
    new = [turn for turn in turns if turn.trace_id.hex not in present]
    prefetch_related_objects(new, "session")
    added = 0
    for some in batched(new, AT_ONCE):
        asked = (each for each in exchanges(some) if each.question.strip())
        added += drafts.append(dataset, [as_task(each, keep_answer=keep_answers) for each in asked])
    if not added and len(new) == len(turns):
        raise ValidationError("No chosen turn recorded what the user said, so there is no prompt.")
    return Added(added, len(turns) - len(new), len(new) - added)
