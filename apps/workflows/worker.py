"""Filing in the background: new chats first, then past chats after a change.

Each batch commits with its place in the queue or the walk, so a crash loses nothing.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import DatabaseError, connection, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Now
from django.utils import timezone

from apps.accounts.models import Workspace
from apps.core.jobs import ticker
from apps.core.locks import alone
from apps.core.paging import keyset_page
from apps.core.subqueries import sql_of
from apps.traces.finishing import when_finished
from apps.traces.locks import TURNS_AT_ONCE
from apps.traces.models import Session, Turn
from apps.traces.selectors import SESSION_ORDER
from apps.workflows import embedder, events, teaching, vectors, versions
from apps.workflows.labelling import chats, lock_chats, relabel
from apps.workflows.meaning.embedding import ModelError
from apps.workflows.models import Taxonomy, Unfiled, Workflow

logger = logging.getLogger(__name__)

# Someone may be making many workflows in a row.
SETTLED_AFTER = timedelta(seconds=1.5)
# Or deciding on many chats. The wait after that grows with what the last walk had to file.
CHATS_A_SECOND_WAITED = 1000
# After this the walk rests until the next tick, which leaves the worker time for runs.
WALK_SECONDS = 0.5


def _in_use() -> QuerySet[Workspace]:
    has_workflow = Exists(Workflow.objects.filter(workspace=OuterRef("id"), archived_at=None))
    return Workspace.objects.filter(has_workflow, organization__workflows_enabled=True)


@when_finished
def queue_turns(workspace_id: UUID, turn_ids: list[int]) -> None:
    source, parameters = sql_of(_in_use().filter(id=workspace_id).values("id"))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {Unfiled._meta.db_table} (turn_id, workspace_id)
                SELECT turn, workspace.id FROM unnest(%s::bigint[]) turn, ({source}) workspace
                ON CONFLICT DO NOTHING""",
            [turn_ids, *parameters],
        )


def _due_for_walk() -> QuerySet[Taxonomy]:
    wait = F("total") / CHATS_A_SECOND_WAITED * Value(timedelta(seconds=1))
    is_settled = Q(changed_at__lte=Now() - SETTLED_AFTER - wait)
    behind = Taxonomy.objects.filter(version__gt=F("applied_version"), is_stopped=False)
    return behind.filter(Q(walk_version__gt=F("applied_version")) | is_settled)


def file_chats() -> None:
    """Workspaces take turns, a batch each. One with new chats puts off its own walk only."""
    until = time.monotonic() + WALK_SECONDS
    is_waiting = Exists(Unfiled.objects.filter(workspace=OuterRef("id")))
    is_behind = Exists(_due_for_walk().filter(workspace=OuterRef("id")))
    with_work = _in_use().annotate(is_waiting=is_waiting).filter(is_waiting | is_behind)
    while not ticker.stopped.is_set():
        has_more = False
        for workspace_id, has_new in with_work.values_list("id", "is_waiting"):
            if has_new:
                has_more |= _take_turn(_file_new, workspace_id)
            if not has_new or not Unfiled.objects.filter(workspace=workspace_id).exists():
                has_more |= _take_turn(_walk_on, workspace_id) and time.monotonic() < until
        if not has_more:
            return


def _take_turn(step: Callable[[UUID], bool], workspace_id: UUID) -> bool:
    """Whether the step left more to do. One workspace's failure must not hold up the others."""
    try:
        with alone(f"filing {workspace_id}") as is_alone:
            return is_alone and step(workspace_id)
    except DatabaseError as error:
        logger.warning("Filing could not use the database: %s", error)
    except Exception:
        logger.exception("Filing in workspace %s failed", workspace_id)
    return False


class Batch:
    """Some chats, matched by meaning before any lock is held, if the model can be used."""

    def __init__(self, taxonomy: Taxonomy, sessions: Sequence[Session]) -> None:
        self.workspace_id, self.ids = taxonomy.workspace_id, [each.id for each in sessions]
        self.reading: vectors.Reading | None = None
        self.matches: dict[UUID, list[UUID]] | None = None
        if sessions and not embedder.is_out_of_use():
            with suppress(ModelError):
                model = embedder.Model()
                matcher = teaching.matcher_for(model, taxonomy)
                self.reading = vectors.Reading(model, sessions)
                self.matches = matcher.match(self.reading.rows)

    def write(self) -> list[UUID]:
        """Under the taxonomy's lock."""
        locked = lock_chats(self.workspace_id, self.ids)
        if self.reading:
            self.reading.store(locked)
        return relabel(self.workspace_id, locked, self.matches)


def _file_new(workspace_id: UUID) -> bool:
    waiting = Unfiled.objects.filter(workspace=workspace_id).order_by("turn_id")
    ids = list(waiting.values_list("turn_id", flat=True)[:TURNS_AT_ONCE])
    turns = Turn.objects.filter(id__any=ids).values_list(
        "id", "session_id", "call_count", named=True
    )
    seen = set(turns)
    sessions = (
        chats(workspace_id).filter(id__any=[each.session_id for each in seen]).only(*vectors.NEEDED)
    )
    taxonomy, _ = Taxonomy.objects.get_or_create(workspace_id=workspace_id)
    batch = Batch(taxonomy, list(sessions))
    with transaction.atomic():
        versions.lock(workspace_id)
        refiled = batch.write()
        # A turn that got a span meanwhile stays in the queue, to be read again.
        now = set(turns.all())
        waiting.filter(turn_id__any=set(ids) - {each.id for each in now - seen}).delete()
        if (filed := sorted(each.id for each in now & seen)) or refiled:
            for listener in events.when_filed:
                listener(workspace_id, filed, refiled)
    return len(ids) == TURNS_AT_ONCE


def _walk_on(workspace_id: UUID) -> bool:
    if not (taxonomy := _due_for_walk().filter(workspace=workspace_id).first()):
        return False
    past = chats(workspace_id).only(*vectors.NEEDED)
    stored = Taxonomy.objects.filter(workspace=workspace_id)
    if not taxonomy.is_walking:
        unchanged = stored.filter(version=taxonomy.version)
        start = {"walk_cursor": "", "walk_started_at": timezone.now(), "done": 0}
        return bool(unchanged.update(walk_version=F("version"), total=past.count(), **start))

    cursor = taxonomy.walk_cursor
    page = keyset_page(past, order=SESSION_ORDER, cursor=cursor, limit=TURNS_AT_ONCE)
    if (fitting := len(next(vectors.batches(page), []))) < len(page):
        page = keyset_page(past, order=SESSION_ORDER, cursor=cursor, limit=fitting)
    batch = Batch(taxonomy, page.items)
    with transaction.atomic():
        if versions.lock(workspace_id).walk_version != taxonomy.walk_version:
            return False
        batch.write()
        stored.update(done=F("done") + len(page), walk_cursor=page.next_cursor or "")
        if not page.next_cursor:
            stored.update(applied_version=F("walk_version"))
    return bool(page.next_cursor)


def tidy() -> None:
    """Chats that come while filing is not in use are not queued, so a walk must follow."""
    unused = Workspace.objects.exclude(id__in=_in_use())
    versions.bump_all(Taxonomy.objects.filter(workspace__in=unused, walk_version=F("version")))
    Unfiled.objects.filter(workspace__in=unused).delete()
    teaching.forget_unused()
