"""Figures that are slow to work out, kept for every process. Quick ones are always fresh.

Keep nothing that an end user said, since it would outlast their trace. `state` is all that the
result depends on, the reader's reach included, and its `repr` must be the same in every process.
"""

import hashlib
import time
from collections.abc import Callable
from typing import Any, TypeVar

from django.conf import settings
from django.core.cache import caches
from django.db import connection
from django.db.models import QuerySet

from apps.core.subqueries import sql_of

T = TypeVar("T")
WORTH_KEEPING_SECONDS = 0.05
LONG_SECONDS = 7 * 86_400
# So that no more than this share of the time goes on working out one figure again.
LIVE_SHARE = 1 / 50
BRIEF_SECONDS = 60  # At most.


def kept(state: object, work_out: Callable[[], T]) -> T:
    """For a result that only a change of `state` can change."""
    return _kept(state, work_out, lambda _: LONG_SECONDS)


def kept_briefly(state: object, work_out: Callable[[], T]) -> T:
    """For a result that drifts as work arrives, and may be some seconds old."""
    return _kept(state, work_out, lambda took: min(took / LIVE_SHARE, BRIEF_SECONDS))


def delete_expired() -> None:
    """Django's cache leaves them until it is full, and a large run's take megabytes."""
    with connection.cursor() as cursor:
        for cache in settings.CACHES.values():
            cursor.execute(f"DELETE FROM {cache['LOCATION']} WHERE expires < now()")


def forget_all() -> None:
    """After a change that no `state` shows. Keys do not say whose they are."""
    caches["figures"].clear()


def rows_kept_briefly(rows: QuerySet[Any, T]) -> list[T]:
    return kept_briefly(sql_of(rows), lambda: list(rows))


def _kept(state: object, work_out: Callable[[], T], life: Callable[[float], float]) -> T:
    cache, key = caches["figures"], hashlib.sha256(repr(state).encode()).hexdigest()
    found: list[T] | None = cache.get(key)  # In a list, so that a result may be None.
    if found is None:
        began = time.monotonic()
        found = [work_out()]
        if (took := time.monotonic() - began) > WORTH_KEEPING_SECONDS:
            cache.set(key, found, life(took))
    return found[0]
