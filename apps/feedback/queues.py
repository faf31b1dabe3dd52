"""Setting up review queues, and how far along they are."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Capability, Role, User, Workspace
from apps.core.models import Operation
from apps.core.operations import Progress, operation, start_operation
from apps.core.text import counted
from apps.datasets.models import Dataset
from apps.feedback import slots
from apps.feedback.marks import mark_turns
from apps.feedback.models import Assignment, Item, Queue, Rating
from apps.traces.locks import TURNS_AT_ONCE, lock_turns
from apps.traces.models import Source

MOST_RATINGS_NEEDED = 10


def possible_reviewers(workspace: Workspace) -> QuerySet[User]:
    members = workspace.organization.memberships.filter(
        Q(role__kind__in=(Role.Kind.OWNER, Role.Kind.ADMIN))
        | Q(workspaces=workspace, role__capabilities__contains=[Capability.REVIEW])
    )
    return User.objects.filter(id__in=members.values("user")).order_by("email")


@dataclass(frozen=True)
class Setup:
    name: str
    reviewers: Collection[User]
    ratings_needed: int
    dataset: Dataset | None


def setup_of(queue: Queue) -> Setup:
    reviewers = [each.reviewer for each in queue.assignments.select_related("reviewer")]
    return Setup(queue.name, reviewers, queue.ratings_needed, queue.dataset)


def _audited(setup: Setup) -> dict[str, object]:
    return {
        "name": setup.name,
        "reviewers": sorted(each.email for each in setup.reviewers),
        "ratings_needed": setup.ratings_needed,
        "dataset": setup.dataset and setup.dataset.name,
    }


@transaction.atomic
def save_queue(*, actor: Actor, queue: Queue, setup: Setup) -> Queue:
    """A queue keeps the scorecard that it was made with."""
    before = None
    if not queue._state.adding:
        slots.lock(queue)
        before = setup_of(queue)
        _check_may_share(actor, queue, before, setup)
    elif not queue.scorecard.is_active:
        raise ValidationError({"scorecard": "This scorecard is not active."})
    asks = any(each.is_correction for each in queue.scorecard.latest.questions)
    if setup.dataset not in (None, before and before.dataset) and not asks:
        problem = "The scorecard has no question for the corrected answer. Add one to it first."
        raise ValidationError({"dataset": problem})
    queue.name, queue.ratings_needed = setup.name, setup.ratings_needed
    queue.dataset = setup.dataset
    queue.save()
    queue.assignments.exclude(reviewer__in=setup.reviewers).delete()
    slots.release(queue.ratings.exclude(reviewer__in=setup.reviewers), Rating.State.LAPSED)
    Assignment.objects.bulk_create(
        (Assignment(queue=queue, reviewer=each) for each in setup.reviewers), ignore_conflicts=True
    )
    if before and setup.ratings_needed > before.ratings_needed:
        queue.assignments.update(passed_item=0)
    action = "queue.changed" if before else "queue.created"
    audit.record(
        actor,
        action,
        queue.name,
        before=_audited(before) if before else None,
        after=_audited(setup),
    )
    return queue


@transaction.atomic
def join(*, actor: Actor, queue: Queue) -> None:
    slots.lock(queue)
    setup = setup_of(queue)
    joined = replace(setup, reviewers={*setup.reviewers, actor.user})
    save_queue(actor=actor, queue=queue, setup=joined)


def _check_may_share(actor: Actor, queue: Queue, before: Setup, after: Setup) -> None:
    """An assignment, or a dataset, would open chats that the actor's own role keeps closed."""
    widens = {*after.reviewers} - {*before.reviewers} or after.dataset not in (None, before.dataset)
    if (
        widens
        and not actor.reads_all_traces
        and (queue.sample_percent or queue.items.filter(turn__source=Source.REAL).exists())
    ):
        raise ValidationError(
            "This queue holds real chats. Only someone who can read all traces can give it "
            "another reviewer or dataset."
        )


@transaction.atomic
def stop_sampling(*, actor: Actor, queue: Queue) -> None:
    audit.record(actor, "queue.sampling_stopped", queue.name)
    Queue.objects.filter(id=queue.id).update(trace_query="", sample_percent=None)


@transaction.atomic
def archive_queue(*, actor: Actor, queue: Queue) -> Operation:
    """Its ratings stay."""
    slots.lock(queue)
    queue.archived_at, queue.trace_query, queue.sample_percent = timezone.now(), "", None
    queue.save()
    audit.record(actor, "queue.archived", queue.name)
    return start_operation(
        "feedback.empty_queue",
        f"Archive {queue.name}",
        workspace_id=queue.workspace_id,
        user_id=actor.user.id,
        queue_id=queue.id,
    )


@operation("feedback.empty_queue")
def empty_queue(work: Operation) -> Iterator[Progress]:
    """Lets retention have the chats that nobody rated."""
    queue = Queue.objects.get(id=work.arguments["queue_id"])
    traced = queue.items.exclude(turn=None)
    total, done = traced.count(), 0
    while batch := dict(traced.values_list("id", "turn__trace_id")[:TURNS_AT_ONCE]):
        with transaction.atomic():
            turns = lock_turns(queue.workspace_id, batch.values())
            Item.objects.filter(id__any=batch).delete()
            mark_turns(turns, queue.scorecard)
        yield Progress(done := done + len(batch), total)
    kept = counted(queue.ratings.filter(state=Rating.State.SUBMITTED).count(), "rating")
    yield Progress(total, total, f"Archived {queue.name}, and kept its {kept}.")


class Standing(NamedTuple):
    answers: int = 0
    done: int = 0
    needed: int = 0

    @property
    def next(self) -> int:
        return min(self.done + 1, self.needed)

    @property
    def left(self) -> int:
        return self.needed - self.done

    @property
    def share(self) -> float:
        return self.done / self.needed if self.needed else 0


def standings(queues: Iterable[Queue]) -> dict[UUID, Standing]:
    """In ratings, done and needed."""
    by_id = {queue.id: queue for queue in queues}
    found = dict.fromkeys(by_id, Standing())
    # In the order of an index, so that only it is read.
    groups = Item.objects.filter(queue__in=found).values_list("queue", "taken", "rated")
    for queue_id, _, rated, count in groups.annotate(count=Count("*")):
        so_far, needed = found[queue_id], by_id[queue_id].ratings_needed
        found[queue_id] = Standing(
            answers=so_far.answers + count,
            done=so_far.done + min(rated, needed) * count,
            needed=so_far.needed + needed * count,
        )
    return found
