"""Who rates what. An item has as many slots as ratings needed, and they change under one lock."""

from datetime import timedelta

from django.contrib.postgres.expressions import ArraySubquery
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Now

from apps.accounts.models import User, Workspace
from apps.core.jobs import ticker
from apps.feedback.answers import blank_rating
from apps.feedback.models import Assignment, Item, Queue, Rating

State = Rating.State
HELD_FOR = timedelta(minutes=30)
MOST_COUNTED = 100
HAS_SLOT = Q(item__taken__lt=F("queue__ratings_needed"))
UNFINISHED = Q(state=State.OPEN) | Q(HAS_SLOT, state=State.LAPSED)


def lock(queue: Queue) -> None:
    queue.refresh_from_db(from_queryset=Queue.objects.select_for_update(no_key=True))


def _free_items(reviewer: User) -> QuerySet[Item]:
    # For NOT EXISTS, the planner may first gather all that they have ever rated.
    seen = Rating.objects.filter(item=OuterRef("id"), reviewer=reviewer).values("item")[:1]
    return Item.objects.alias(seen=Subquery(seen)).filter(seen=None)


def waiting_for(reviewer: User, workspace: Workspace, queue: Queue | None = None) -> int:
    """Up to `MOST_COUNTED`, since every page shows it."""
    here = Q(queue=queue) if queue else Q(queue__workspace=workspace, queue__archived_at=None)
    new = _free_items(reviewer).filter(
        queue=OuterRef("queue"),
        id__gt=OuterRef("passed_item"),
        taken__lt=OuterRef("queue__ratings_needed"),
    )
    begun = Rating.objects.filter(UNFINISHED, queue=OuterRef("queue"), reviewer=reviewer)
    # The order leads to the index that skips the items with no free slot.
    new_ids = ArraySubquery(new.order_by("taken").values("id")[:MOST_COUNTED])
    begun_ids = ArraySubquery(begun.values("item")[:MOST_COUNTED])
    by_queue = Assignment.objects.filter(here, reviewer=reviewer).values_list(new_ids, begun_ids)
    return min(sum(len(free) + len(theirs) for free, theirs in by_queue), MOST_COUNTED)


def skipped_by(reviewer: User, queue: Queue) -> QuerySet[Rating]:
    """Those that still need a rating."""
    return queue.ratings.filter(HAS_SLOT, reviewer=reviewer, state=State.SKIPPED)


@transaction.atomic
def next_rating(*, queue: Queue, reviewer: User) -> Rating | None:
    """What they have begun, else the next answer with a free slot. It is now theirs."""
    lock(queue)
    assignment = queue.assignments.filter(reviewer=reviewer)
    passed = assignment.values_list("passed_item", flat=True).first()
    if passed is None:
        return None
    begun = queue.ratings.filter(UNFINISHED, reviewer=reviewer).order_by("created_at")
    if rating := begun.first():
        hold(rating)
        return rating
    free = _free_items(reviewer).filter(queue=queue, id__gt=passed, taken__lt=queue.ratings_needed)
    item = free.order_by("id").select_for_update(no_key=True).first()
    if item is None:
        assignment.update(passed_item=queue.items.aggregate(last=Max("id", default=0))["last"])
        return None
    assignment.update(passed_item=item.id)
    queue.items.filter(id=item.id).update(taken=F("taken") + 1)
    rating = blank_rating(item, queue.workspace, queue.scorecard, reviewer)
    rating.queue, rating.item, rating.is_random = queue, item, item.is_random
    rating.save()
    return rating


def hold(rating: Rating) -> None:
    """Keeps its slot, or takes one again. The queue must be locked."""
    if rating.state in (State.LAPSED, State.SKIPPED):
        assert rating.queue
        free = rating.queue.items.filter(pk=rating.item_id or 0)
        if not free.filter(taken__lt=rating.queue.ratings_needed).update(taken=F("taken") + 1):
            raise ValidationError("Another reviewer has taken this answer meanwhile. Skip it.")
        rating.state = State.OPEN
    rating.save(update_fields=["state", "touched_at"])


def release(ratings: QuerySet[Rating], state: str) -> None:
    """Frees the slots of the open ones. Their queue must be locked."""
    for rating in ratings.filter(state=State.OPEN, item__isnull=False):
        assert rating.queue
        assert rating.item_id
        Rating.objects.filter(id=rating.id).update(state=state)
        Item.objects.filter(id=rating.item_id).update(taken=F("taken") - 1)
        has_seen = Rating.objects.filter(item=rating.item_id, reviewer=OuterRef("reviewer"))
        beyond = rating.queue.assignments.filter(~Exists(has_seen), passed_item__gte=rating.item_id)
        beyond.update(passed_item=rating.item_id - 1)


@ticker.every(60)
def release_lapsed() -> None:
    lapsed = Rating.objects.filter(state=State.OPEN, touched_at__lt=Now() - HELD_FOR)
    for queue in Queue.objects.filter(id__in=lapsed.values("queue")):
        with transaction.atomic():
            lock(queue)
            release(lapsed.filter(queue=queue), State.LAPSED)
