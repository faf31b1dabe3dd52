"""Trace files: reading what tools save, and writing what reads back."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from apps.core.uploads import read_up_to
from apps.traces.otlp import protobuf
from apps.traces.otlp.json import GROUPS, JsonDecoder
from apps.traces.otlp.wire import Batch, TooLargeError, UndecodableError
from apps.traces.spans import Detail, Span, hex_id

LARGEST_FILE = 256 * 1024**2
MOST_SPANS = 1_000_000
PROTOBUF_ENDINGS = (".pb", ".binpb", ".bin", ".proto", ".protobuf")
NOT_SPACE = re.compile(r"\S")


def read_file(file: IO[bytes], name: str) -> Batch:
    """One export request, an array of them, one on each line, or Tempo's export; gzipped or not."""
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    try:
        content = read_up_to(gzip.GzipFile(fileobj=file) if is_gzip else file, LARGEST_FILE + 1)
    except (OSError, EOFError, zlib.error):
        raise UndecodableError("The gzip file is damaged or cut short.") from None
    if len(content) > LARGEST_FILE:
        raise TooLargeError(f"The file is over the limit of {LARGEST_FILE >> 20} MiB. Split it.")
    batch = Batch(MOST_SPANS)
    if name.lower().removesuffix(".gz").endswith(PROTOBUF_ENDINGS):
        protobuf.decode(content, batch)
    else:
        decoder = JsonDecoder(batch, reads_base64=True)
        for document in _documents(content.decode(json.detect_encoding(content), "replace")):
            for request in document if isinstance(document, list) else [document]:
                decoder.decode(_unwrapped(request))
    if not batch.spans:
        expected = "It should be OTLP JSON, with resourceSpans or batches."
        raise UndecodableError(f"The file holds no usable span. {batch.why_refused or expected}")
    return batch


def _documents(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(parse_float=str, strict=False), 0
    while start := NOT_SPACE.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise UndecodableError(f"The file is not valid JSON: {error}.") from None
        yield document


def _unwrapped(request: Any) -> Any:
    """Tempo's and Jaeger's newer APIs put the request under one more key."""
    if isinstance(request, dict) and request.keys().isdisjoint(GROUPS):
        return request.get("trace") or request.get("result") or request
    return request


def as_request(details: dict[Span, Detail]) -> dict[str, Any]:
    return {"resourceSpans": [_resource_span(span, detail) for span, detail in details.items()]}


def _resource_span(span: Span, detail: Detail) -> dict[str, Any]:
    start, end = (f"{round(at.timestamp() * 1e6)}000" for at in (span.started_at, span.ended_at))
    encoded = {
        "traceId": span.trace_id.hex,
        "spanId": span.hex_id,
        "parentSpanId": hex_id(span.parent_id) if span.parent_id else "",
        "name": detail.get("name", span.name),
        "kind": detail.get("kind", 0),
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "attributes": _pairs(detail["attributes"]),
        "events": [
            {"name": e["name"], "timeUnixNano": e["time"], "attributes": _pairs(e["attributes"])}
            for e in detail.get("events", ())
        ],
        "links": detail.get("links", []),
        "status": {
            "code": detail.get("status", 2 * bool(span.error)),
            "message": detail.get("message", "" if "status" in detail else span.error),
        },
    }
    return {
        "resource": {"attributes": _pairs(detail.get("resource", {}))},
        "scopeSpans": [{"scope": {"name": detail.get("scope", "")}, "spans": [encoded]}],
    }


def _pairs(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: Any) -> dict[str, Any]:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_any_value(each) for each in value]}}
        case dict():
            return {"kvlistValue": {"values": _pairs(value)}}
    return {}
