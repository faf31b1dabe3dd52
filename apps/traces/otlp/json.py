"""OTLP's JSON encoding, and the looser forms of it that tools write to files."""

import base64
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic.alias_generators import to_snake

from apps.core.text import storable
from apps.traces.otlp import wire
from apps.traces.otlp.wire import Batch, WireSpan

GROUPS = ("resourceSpans", "resource_spans", "batches")
SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
SPAN_KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
STATUS_CODES = ("UNSET", "OK", "ERROR")
MALFORMED = (TypeError, ValueError, AttributeError, KeyError, ArithmeticError)
SNAKE = {
    name: to_snake(name)
    for name in (
        *("traceId", "spanId", "parentSpanId", "startTimeUnixNano", "endTimeUnixNano"),
        "timeUnixNano",
    )
}


def _objects(parent: Any, *names: str) -> Iterator[Any]:
    for name in names:
        found = parent.get(name) or []
        if not isinstance(found, list):
            raise TypeError(f"{name} must be a list")
        yield from found


@dataclass
class JsonDecoder:
    batch: Batch
    # A stock protobuf printer writes ids in base64. The protocol forbids it, but files have it.
    reads_base64: bool = False

    def decode(self, request: Any) -> None:
        try:
            for group in _objects(request, *GROUPS):
                resource = _attributes(group.get("resource") or {})
                for scoped in _objects(group, *SCOPES):
                    scope = scoped.get("scope") or scoped.get("instrumentationLibrary") or {}
                    self._take(list(_objects(scoped, "spans")), resource, _text(scope.get("name")))
        except MALFORMED:
            shape = '{"resourceSpans": [{"scopeSpans": [{"spans": […]}]}]}'
            raise wire.UndecodableError(f"This JSON is not shaped like OTLP: {shape}.") from None

    def _take(self, spans: list[Any], resource: dict[str, Any], scope: str) -> None:
        self.batch.expect(len(spans))
        for span in spans:
            try:
                self.batch.spans.append(self._span(span, resource, scope))
            except wire.BadSpanError as error:
                self.batch.refusals[str(error)] += 1
            except MALFORMED:
                self.batch.refusals["A span has a field of the wrong type"] += 1

    def _span(self, span: dict[str, Any], resource: dict[str, Any], scope: str) -> WireSpan:
        ids = wire.read_ids(
            *(self._id(span, name) for name in ("traceId", "spanId", "parentSpanId"))
        )
        status = span.get("status") or {}
        detail = wire.detail(
            _attributes(span),
            resource=resource,
            scope=scope,
            kind=_enum(span.get("kind"), SPAN_KINDS),
            status=_enum(status.get("code"), STATUS_CODES),
            message=_text(status.get("message")),
            events=[
                {
                    "name": _text(event.get("name")),
                    "time": str(_time(event, "timeUnixNano")),
                    "attributes": _attributes(event),
                }
                for event in _objects(span, "events")
            ],
            links=[
                {name: self._id(link, name).hex() for name in ("traceId", "spanId")}
                for link in _objects(span, "links")
            ],
        )
        times = _time(span, "startTimeUnixNano"), _time(span, "endTimeUnixNano")
        return WireSpan(*ids, _text(span.get("name")), *times, detail)

    def _id(self, holder: dict[str, Any], name: str) -> bytes:
        text = holder.get(name) or holder.get(SNAKE[name]) or ""
        try:
            if not self.reads_base64:
                return bytes.fromhex(text)
            if text.endswith("="):
                return base64.b64decode(text, altchars=b"-_")
            # Tempo and Jaeger leave out leading zeroes.
            return bytes.fromhex(
                text and text.removeprefix("0x").zfill(32 if name == "traceId" else 16)
            )
        except ValueError:
            raise wire.BadSpanError(f"In JSON, {name} must be hexadecimal") from None


def _text(value: Any) -> str:
    return "" if value is None else storable(str(value))


def _integer(value: Any) -> int | None:
    number = Decimal(value)
    return int(number) if number.is_finite() and abs(number) < 2**63 else None


def _time(holder: dict[str, Any], name: str) -> int:
    return _integer(holder.get(name) or holder.get(SNAKE[name]) or 0) or 0


def _enum(value: Any, names: tuple[str, ...]) -> int:
    word = str(value).rpartition("_")[2].upper()
    numbers = [str(number) for number in range(len(names))]
    return names.index(word) if word in names else int(word) if word in numbers else 0


def _attributes(holder: dict[str, Any], name: str = "attributes", depth: int = 0) -> dict[str, Any]:
    return {
        _text(p.get("key")): _value(p.get("value") or {}, depth) for p in _objects(holder, name)
    }


def _value(value: dict[str, Any], depth: int) -> Any:
    for name, inner in value.items():
        if inner is None:
            continue
        match name.removesuffix("Value").removesuffix("_value"):
            case "string" | "bytes":
                return _text(inner)
            case "bool":
                return inner in (True, "true")
            case "int" | "double" as kind:
                return _number(inner, kind)
            case "array" | "kvlist" if depth >= wire.DEEPEST_VALUE:
                return wire.TOO_DEEP
            case "array":
                return [_value(each or {}, depth + 1) for each in _objects(inner, "values")]
            case "kvlist":
                return _attributes(inner, "values", depth + 1)
    return None


def _number(given: Any, kind: str) -> Any:
    """One that 64 bits cannot hold is kept as its text."""
    try:
        number = _integer(given) if kind == "int" else float(given)
    except MALFORMED:
        number = None
    return number if number is not None and math.isfinite(number) else _text(given)
