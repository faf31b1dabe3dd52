"""Paging through traces while more arrive. Page one pins the walk, and its cursor carries that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.core import signing
from django.db import connection
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.core.paging import InvalidCursorError, Page, keyset_page
from apps.traces.filters import TraceFilter
from apps.traces.models import Body, Turn
from apps.traces.periods import Period
from apps.traces.selectors import SESSION_ORDER, capped_count

M = TypeVar("M", bound=Model)
CURSOR_LIFE = timedelta(hours=24)


@dataclass(frozen=True)
class Listing:
    name: str
    rows: Callable[[TraceFilter], QuerySet[Any]]
    order: Sequence[str]
    # Ids of this table rise as spans are stored, whatever times the spans themselves give.
    counter: type[Turn | Body]
    stored_by: Callable[[int, Period], Q]


def _has_turn_by(last_id: int, period: Period) -> Q:
    turns = Turn.objects.filter(session_id=OuterRef("id"), ended_at__gte=period.since)
    return Q(Exists(turns.filter(id__lte=last_id)))


SESSIONS = Listing("sessions", TraceFilter.sessions, SESSION_ORDER, Turn, _has_turn_by)
RECORDS = Listing("records", TraceFilter.turns, ["-id"], Turn, lambda last, _: Q(id__lte=last))
CALLS = Listing(
    "calls",
    lambda wanted: wanted.model_calls().prefetch_related("turn"),
    ("-started_at", "-turn_id", "-span_id"),
    Body,
    lambda last, _: Q(body_id__lte=last),
)


@dataclass(frozen=True)
class Pin:
    period: Period
    written_by: datetime
    last_id: int
    count: int
    is_capped: bool


@dataclass(frozen=True)
class Step(Generic[M]):
    page: Page[M]
    pin: Pin


def step(listing: Listing, wanted: TraceFilter, cursor: str | None, limit: int) -> Step[Any]:
    """One page. A cursor goes with the filters that it was made for, and brings its own range."""
    asked = (sorted(each.id for each in wanted.workspaces), wanted.query, wanted.source)
    salt = repr((listing.name, *asked, sorted(map(str, wanted.conditions))))
    if cursor:
        after, pin = _read(cursor, salt)
        rows = listing.rows(replace(wanted, period=pin.period))
        rows = rows.filter(listing.stored_by(pin.last_id, pin.period))
        page = keyset_page(rows, order=listing.order, cursor=after, limit=limit)
    else:
        rows = listing.rows(wanted)
        page = keyset_page(rows, order=listing.order, limit=limit)
        counted = capped_count(rows, page)
        # Read last, so that the walk holds all that was counted.
        last_id = _last_id(listing.counter) if page.next_cursor else 0
        pin = Pin(wanted.period, timezone.now(), last_id, *counted)
    return Step(Page(page.items, page.next_cursor and _written(page.next_cursor, pin, salt)), pin)


def _last_id(model: type[Model]) -> int:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT coalesce(max(id), 0) FROM {model._meta.db_table}")
        return int(cursor.fetchone()[0])


def _written(after: str, pin: Pin, salt: str) -> str:
    moments = (pin.period.since, pin.period.until, pin.written_by)
    times = [each and each.isoformat() for each in moments]
    content = [after, times, pin.last_id, pin.count, pin.is_capped]
    return signing.dumps(content, salt=salt, compress=True)


def _read(cursor: str, salt: str) -> tuple[str, Pin]:
    try:
        after, times, *numbers = signing.loads(cursor, salt=salt, max_age=CURSOR_LIFE)
    except signing.BadSignature:
        raise InvalidCursorError from None
    since, until, written_by = (each and datetime.fromisoformat(each) for each in times)
    return after, Pin(Period(since, until), written_by, *numbers)
