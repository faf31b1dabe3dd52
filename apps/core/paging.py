"""Keyset paging: a cursor holds the last row's sort key, so deep pages cost no more."""

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from django.core.exceptions import BadRequest, ValidationError
from django.db.models import Model, Q, QuerySet

from apps.core.text import storable_json

T = TypeVar("T")
M = TypeVar("M", bound=Model)

PAGE_SIZE = 50


class InvalidCursorError(BadRequest):
    def __init__(self) -> None:
        super().__init__("The cursor is malformed, stale or of another list. Start from page one.")


@dataclass
class Page(Generic[T]):
    items: list[T]
    next_cursor: str | None

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


def keyset_page(
    rows: QuerySet[M],
    *,
    order: Sequence[str],
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
    scope: object = "",
) -> Page[M]:
    """One page. `order` must end in a unique field; a cursor works only in its own `scope`."""
    names = [field.lstrip("-") for field in order]
    if cursor:
        try:
            cursor_scope, *key = storable_json(json.loads(base64.urlsafe_b64decode(cursor + "==")))
            if cursor_scope != str(scope):
                raise InvalidCursorError
            rows = rows.filter(_after(order, key))
        except (ValueError, TypeError, ValidationError, OverflowError, RecursionError):
            raise InvalidCursorError from None
    items = list(rows.order_by(*order)[: limit + 1])
    if len(items) <= limit:
        return Page(items, None)
    key = [getattr(items[limit - 1], name) for name in names]
    encoded = json.dumps([str(scope), *key], default=_as_text).encode()
    return Page(items[:limit], base64.urlsafe_b64encode(encoded).decode().rstrip("="))


def keyset_walk(rows: QuerySet[M], *, order: Sequence[str]) -> Iterator[M]:
    """Every row, a page at a time, with no transaction held open."""
    page = keyset_page(rows, order=order, limit=1000)
    yield from page
    while page.next_cursor:
        page = keyset_page(rows, order=order, cursor=page.next_cursor, limit=1000)
        yield from page


def _after(order: Sequence[str], key: Sequence[Any]) -> Q:
    later, ties = Q(), Q()
    for field, value in zip(order, key, strict=True):
        name = field.lstrip("-")
        later |= ties & Q(**{f"{name}__{'lt' if field[0] == '-' else 'gt'}": value})
        ties &= Q(**{name: value})
    # PostgreSQL cannot start an index scan from the OR alone.
    first = order[0]
    return later & Q(**{f"{first.lstrip('-')}__{'lte' if first[0] == '-' else 'gte'}": key[0]})


def _as_text(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
