"""Models from plain SQL, for queries that every request makes. The ORM is slower to write them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from django.db import connection
from django.db.models import Model


class Select:
    """Each row is an instance of each model, by its table's alias, and then the `more` columns.

    `rest` is the statement from its FROM on.
    """

    def __init__(self, models: dict[str, type[Model]], *, more: str, rest: str) -> None:
        for model in models.values():
            for field in model._meta.concrete_fields:
                if hasattr(field, "from_db_value"):  # JSON, for one, would come back as text.
                    raise TypeError(f"Only the ORM can read {field}.")
        self.fields = [(each, each._meta.concrete_fields) for each in models.values()]
        columns = (
            f'{alias}."{field.column}"'
            for alias, each in models.items()
            for field in each._meta.concrete_fields
        )
        self.statement = f"SELECT {', '.join(columns)}, {more} {rest}"

    def __call__(self, *parameters: object) -> Iterator[Sequence[Any]]:
        with connection.cursor() as cursor:
            cursor.execute(self.statement, parameters)  # type: ignore[arg-type]
            rows = cursor.fetchall()
        for values in map(iter, rows):
            instances = [
                model.from_db(connection.alias, (), list(islice(values, len(fields))))
                for model, fields in self.fields
            ]
            yield *instances, *values
