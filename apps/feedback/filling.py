"""Putting answers in a queue. A random sample goes in a random order, so any part of it is one."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import BigIntegerField, Exists, Func, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Replace
from django.http import QueryDict
from django.urls import reverse
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.batches import batched
from apps.core.bulk import copy_rows
from apps.core.jobs import ticker
from apps.core.models import Operation
from apps.core.operations import Progress, operation, start_operation
from apps.core.text import counted
from apps.feedback import slots
from apps.feedback.marks import mark_turns
from apps.feedback.models import Item, Queue
from apps.runs.models import Outcome, Run
from apps.traces.filters import TraceFilter
from apps.traces.locks import TURNS_AT_ONCE, lock_turns
from apps.traces.models import Source, Turn, Unfinished
from apps.traces.reach import Reach
from apps.traces.sampling import Lot, sampled
from apps.workflows.events import when_merged

MOST_AT_ONCE = 200_000
TOO_MANY = f"That is over {MOST_AT_ONCE:,} answers. Take a sample of them."
# Feedback, workflows and monitors' results come after the request, so a filter keeps looking.
WATCHED_FOR = timedelta(days=2)
# A tag, a tool or metadata may well say how it went.
KINDS_OF_WORK = {"agent", "model", "skill", "skill_version", "environment", "release", "workflow"}


def _counts_as_queued(queue: Queue, *, is_random: bool) -> Q:
    """A draw takes what was picked by hand again, or it would lack the worst answers."""
    return Q(queue=queue, is_random=True) if is_random else Q(queue=queue)


def _not_in(queue: Queue, column: str, *, is_random: bool) -> Q:
    present = Item.objects.filter(_counts_as_queued(queue, is_random=is_random))
    return ~Q(Exists(present.filter(Q((column, OuterRef("id"))))))


def _append(queue: Queue, column: str, ids: Sequence[int], *, is_random: bool) -> int:
    copy_rows(Item, ["queue", column, "is_random"], ((queue.id, each, is_random) for each in ids))
    return len(ids)


@transaction.atomic
def add_attempts(*, queue: Queue, run: Run, count: int | None, only_failed: bool = False) -> int:
    if not run.finished_at:
        raise ValidationError("Wait for the run to end, so that all its answers have a chance.")
    slots.lock(queue)
    answered = run.attempts.filter(_not_in(queue, "attempt", is_random=not only_failed))
    answered = answered.exclude(answer=None).exclude(outcome=Outcome.NOT_RUN)
    if only_failed:
        answered = answered.filter(outcome=Outcome.FAILED)
    shuffled = answered.order_by(
        Func(
            "id",
            Value(queue.id.int % 2**31),
            function="hashint8extended",
            output_field=BigIntegerField(),
        )
    )
    ids = list(shuffled.values_list("id", flat=True)[: count or MOST_AT_ONCE + 1])
    if len(ids) > MOST_AT_ONCE:
        raise ValidationError(TOO_MANY)
    return _append(queue, "attempt", ids, is_random=not only_failed)


def ignores_outcome(wanted: TraceFilter) -> bool:
    """Whether the filter says only what kind of work it wants, and nothing of how it went."""
    return not wanted.query and all(each.field in KINDS_OF_WORK for each in wanted.conditions)


def _choose(queue: Queue, turns: QuerySet[Turn], *, is_random: bool) -> list[UUID]:
    new = turns.filter(_not_in(queue, "turn", is_random=is_random))
    new = new.exclude(input_span=None, output_span=None).order_by(Lot())
    return list(new.values_list("trace_id", flat=True)[: MOST_AT_ONCE + 1])


def _add_traces(queue: Queue, trace_ids: Sequence[UUID], *, is_random: bool) -> Iterator[int]:
    """In their order. Yields how many of each batch were new."""
    for batch in batched(trace_ids, TURNS_AT_ONCE):
        with transaction.atomic():
            turns = lock_turns(queue.workspace_id, batch)
            slots.lock(queue)
            if queue.archived_at:
                return
            # By turn alone. The planner takes a new queue for empty, and would read all of it.
            items = Item.objects.filter(turn_id__any=[each.id for each in turns])
            found = items.annotate(is_queued=_counts_as_queued(queue, is_random=is_random))
            present = {
                id for id, is_queued in found.values_list("turn_id", "is_queued") if is_queued
            }
            new = {each.trace_id: each.id for each in turns if each.id not in present}
            ids = [new[each] for each in batch if each in new]
            added = _append(queue, "turn", ids, is_random=is_random)
            mark_turns(turns, queue.scorecard)
        yield added


def add_now(queue: Queue, turns: QuerySet[Turn], *, is_random: bool) -> int:
    return sum(_add_traces(queue, _choose(queue, turns, is_random=is_random), is_random=is_random))


def add_turns(
    *, actor: Actor, queue: Queue, turns: QuerySet[Turn], is_random: bool = False
) -> int | Operation:
    """How many were added; or if there are many, the work that adds them."""
    trace_ids = _choose(queue, turns, is_random=is_random)
    if len(trace_ids) > MOST_AT_ONCE:
        raise ValidationError(TOO_MANY)
    audit.record(actor, "queue.chats_added", queue.name, after={"answers": len(trace_ids)})
    if len(trace_ids) <= TURNS_AT_ONCE:
        return sum(_add_traces(queue, trace_ids, is_random=is_random))
    return start_operation(
        "feedback.fill",
        f"Add answers to {queue.name}",
        workspace_id=queue.workspace_id,
        user_id=actor.user.id,
        queue_id=queue.id,
        trace_ids=trace_ids,
        is_random=is_random,
    )


@operation("feedback.fill")
def fill(work: Operation) -> Iterator[Progress]:
    queue = Queue.objects.get(id=work.arguments["queue_id"])
    trace_ids, added = list(map(UUID, work.arguments["trace_ids"])), 0
    for new in _add_traces(queue, trace_ids, is_random=work.arguments["is_random"]):
        yield Progress(added := added + new, len(trace_ids))
    path = reverse("feedback:queue", args=[queue.workspace.slug, queue.id])
    yield Progress(added, added, f"Added {counted(added, 'answer')}.", path, {"added": added})


def sample_filter(
    *, actor: Actor, queue: Queue, query: str, percent: float, keep_adding: bool
) -> int | Operation:
    """`query` is the Traces page's, as a saved view holds it."""
    wanted = _filter(Reach.of(actor, queue.workspace), query, "90d")
    if keep_adding and not wanted.reach.is_whole:
        raise ValidationError("Only someone who can read all traces can keep a queue filling.")
    if keep_adding and (wanted.period.until or wanted.source != Source.REAL):
        raise ValidationError("To keep adding, filter real work, with no end to the period.")
    turns = wanted.turns().filter(sampled(percent))
    added = add_turns(actor=actor, queue=queue, turns=turns, is_random=ignores_outcome(wanted))
    if keep_adding:
        Queue.objects.filter(id=queue.id).update(trace_query=query, sample_percent=percent)
    return added


def _filter(reach: Reach, query: str, period: str) -> TraceFilter:
    return TraceFilter.from_page(reach, QueryDict(query), default=period)


def follow_merge(old: UUID, new: UUID) -> None:
    rewritten = Replace("trace_query", Value(str(old)), Value(str(new)))
    Queue.objects.filter(trace_query__contains=str(old)).update(trace_query=rewritten)


when_merged.append(follow_merge)


@ticker.every(30)
def top_up() -> None:
    is_finished = ~Exists(Unfinished.objects.filter(turn=OuterRef("id")))
    for queue in Queue.objects.exclude(sample_percent=None).select_related("workspace"):
        wanted = _filter(Reach([queue.workspace]), queue.trace_query, "7d")
        turns = wanted.turns().filter(
            is_finished,
            sampled(queue.sample_percent or 0),
            started_at__gte=timezone.now() - WATCHED_FOR,
        )
        add_now(queue, turns, is_random=ignores_outcome(wanted))
