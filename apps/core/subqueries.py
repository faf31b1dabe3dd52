"""Plain SQL over a queryset, for the sums that the ORM cannot write."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet


class Sql(NamedTuple):
    text: str
    parameters: Sequence[Any]


def sql_of(rows: QuerySet[Any]) -> Sql:
    """Also where no row can match, as with `in []`, for which `sql_with_params` raises."""
    return Sql(*rows.query.get_compiler(connection=connection, elide_empty=False).as_sql())


def select_from(rows: QuerySet[Any], query: str, *values: Any) -> list[Any]:
    """Runs SQL in which `result` stands for these rows."""
    source, parameters = sql_of(rows)
    with connection.cursor() as cursor:
        cursor.execute(f"WITH result AS ({source}) {query}", [*parameters, *values])
        return list(cursor.fetchall())
