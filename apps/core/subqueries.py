"""Plain SQL over a queryset, for the sums that the ORM cannot write."""

from typing import Any

from django.db import connection
from django.db.models import QuerySet


def select_from(rows: QuerySet[Any], query: str, *values: Any) -> list[Any]:
    """Runs SQL in which `result` stands for these rows."""
    source, parameters = rows.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"WITH result AS ({source}) {query}", [*parameters, *values])
        return list(cursor.fetchall())
