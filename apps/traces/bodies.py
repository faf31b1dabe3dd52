"""Spans' detail, compressed a turn at a time: its calls repeat most of each other's text."""

import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import orjson
import zstandard
from django.db import connection

from apps.traces.models import Body
from apps.traces.spans import Detail, Span

# Reading one call unpacks its whole body.
FULL_BYTES = 512 * 1024


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor()


_codec = _Codec()


class Packed(NamedTuple):
    spans: list[Span]
    data: bytes


def pack(spans: list[Span]) -> Iterator[Packed]:
    lines: list[bytes] = []
    start = size = 0
    for end, span in enumerate(spans, 1):
        lines.append(b"%d %b" % (span.span_id, orjson.dumps(span.detail)))
        size += len(lines[-1])
        if size >= FULL_BYTES or end == len(spans):
            yield Packed(spans[start:end], _codec.compressor.compress(b"\n".join(lines)))
            lines, start, size = [], end, 0


def details_of(spans: Iterable[Span]) -> dict[Span, Detail]:
    """A span that has been removed meanwhile has no attributes."""
    found: dict[Span, Detail] = {}
    wanted: dict[int, dict[int, list[Span]]] = {}
    for span in spans:
        found[span] = span.detail or {"attributes": {}}
        if not span.detail:
            wanted.setdefault(span.body_id, {}).setdefault(span.span_id, []).append(span)
    for body_id, data in _bodies(list(wanted)) if wanted else ():
        for line in zstandard.decompress(data).split(b"\n"):
            span_id, _, detail = line.partition(b" ")
            for span in wanted[body_id].get(int(span_id), ()):
                found[span] = orjson.loads(detail)
    return found


def load_details(spans: Iterable[Span]) -> None:
    for span, detail in details_of(spans).items():
        span.detail = detail


def _bodies(ids: list[int]) -> list[tuple[int, bytes]]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id, data FROM {Body._meta.db_table} WHERE id = ANY(%s)", [ids])
        return list(cursor.fetchall())
