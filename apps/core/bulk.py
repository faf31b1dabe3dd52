"""Bulk writes that bypass the ORM, whose cost per row is many times the database's."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import orjson
from django.db import connection, models

Row = Sequence[Any]


@cache
def _columns(model: type[models.Model], fields: tuple[str, ...]) -> dict[str, str]:
    """Quoted column names and their types."""
    found: list[Any] = [model._meta.get_field(name) for name in fields]
    return {f'"{field.column}"': field.cast_db_type(connection) for field in found}


def copy_rows(
    model: type[models.Model], fields: Sequence[str], rows: Iterable[Row], *, table: str = ""
) -> None:
    """Inserts rows with COPY, into the model's table or a temporary `table` like it."""
    columns = ", ".join(_columns(model, tuple(fields)))
    statement = f"COPY {table or model._meta.db_table} ({columns}) FROM STDIN"
    with connection.cursor() as cursor, connection.wrap_database_errors:  # noqa: SIM117
        with cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)


def update_rows(
    model: type[models.Model], fields: Sequence[str], rows: Sequence[Row], *, key_length: int = 1
) -> None:
    """Updates many rows in one statement. The first `key_length` fields pick the row."""
    if not rows:
        return
    columns = _columns(model, tuple(fields))
    names = list(columns)
    changes = ", ".join(f"{name} = new.{name}" for name in names[key_length:])
    definition = ", ".join(f"{name} {kind}" for name, kind in columns.items())
    match = " AND ".join(f"old.{name} = new.{name}" for name in names[:key_length])
    keys = [name.strip('"') for name in names]
    records = _dump([dict(zip(keys, row, strict=True)) for row in rows]).decode()
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {model._meta.db_table} old SET {changes} "
            f"FROM json_to_recordset(%s) AS new({definition}) WHERE {match}",
            [records],
        )


def copy_models(instances: Sequence[models.Model]) -> None:
    if instances:
        fields = _fields(type(instances[0]))
        copy_rows(type(instances[0]), fields, map(attrgetter(*fields), instances))


def update_models(instances: Sequence[models.Model]) -> None:
    if instances:
        fields = _fields(type(instances[0]))
        update_rows(type(instances[0]), fields, list(map(attrgetter(*fields), instances)))


def _fields(model: type[models.Model]) -> list[str]:
    """The primary key first."""
    ordered = sorted(model._meta.concrete_fields, key=lambda field: not field.primary_key)
    return [field.attname for field in ordered]


def reserve_ids(model: type[models.Model], count: int) -> list[int]:
    """Primary keys for rows about to be copied, since COPY returns none."""
    if not count:
        return []
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT nextval(name) FROM pg_get_serial_sequence(%s, 'id') name, "
            "generate_series(1, %s)",
            [model._meta.db_table, count],
        )
        return [row[0] for row in cursor.fetchall()]


def _dump(value: Any) -> bytes:
    return orjson.dumps(value, default=str)
