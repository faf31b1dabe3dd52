"""PostgreSQL's advisory locks, which also cover rows that do not exist yet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from django.db import DatabaseError, connection

KEY_MASK = 2**63 - 1
LONGEST_WAIT = "5s"  # For the rest of the transaction. OTLP exporters give up after ten.


def lock_keys(keys: Iterable[int]) -> None:
    """Until the transaction ends. Everyone takes them in one order, so nobody deadlocks."""
    if ordered := sorted({(key ^ key >> 64) & KEY_MASK for key in keys}):
        with connection.cursor() as cursor:
            cursor.execute(
                "SET LOCAL lock_timeout = %s; "
                "SELECT count(pg_advisory_xact_lock(key)) FROM unnest(%s::bigint[]) key",
                [LONGEST_WAIT, ordered],
            )


@contextmanager
def alone(name: object) -> Iterator[bool]:
    """Whether nobody else is doing the named work. A process that dies lets go of it."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", [str(name)])
        (is_alone,) = cursor.fetchone()
    try:
        yield is_alone
    finally:
        if is_alone:
            with suppress(DatabaseError), connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", [str(name)])
