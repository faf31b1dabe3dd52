"""Span attributes, compressed a turn at a time: its calls repeat most of each other's text."""

import threading
from collections.abc import Iterable
from typing import Any

import orjson
import zstandard

from apps.traces.models import Body, Call
from apps.traces.spans import Span


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor()


_codec = _Codec()


def pack(spans: Iterable[Span]) -> bytes:
    by_span = {str(span.span_id): span.attributes for span in spans}
    return _codec.compressor.compress(orjson.dumps(by_span))


def attributes_of(calls: Iterable[Call]) -> list[dict[str, Any]]:
    calls = list(calls)
    stored = Body.objects.filter(id__in={call.body_id for call in calls})
    bodies = {body.id: orjson.loads(zstandard.decompress(body.data)) for body in stored}
    return [bodies[call.body_id][str(call.span_id)] for call in calls]
