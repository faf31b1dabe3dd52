"""OTLP's binary encoding."""

import base64
from collections.abc import Iterable
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from apps.traces.otlp import wire
from apps.traces.otlp.wire import Batch, WireSpan

FieldType = descriptor_pb2.FieldDescriptorProto


@cache
def _lenient_request() -> Any:
    """The official schema with bytes for strings, or one broken character would lose a batch."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        messages = list(file.message_type)
        for message in messages:
            messages += message.nested_type
            for field in message.field:
                if field.type == FieldType.TYPE_STRING:
                    field.type = FieldType.TYPE_BYTES
        pool.Add(file)
    # The same on the wire as ExportTraceServiceRequest.
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(trace_pb2.TracesData.DESCRIPTOR.full_name)
    )


def decode(body: bytes, batch: Batch) -> None:
    try:
        request = _lenient_request().FromString(body)
    except DecodeError:
        raise wire.UndecodableError("This is not a protobuf ExportTraceServiceRequest.") from None
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            batch.expect(len(scoped.spans))
            scope = _text(scoped.scope.name)
            for span in scoped.spans:
                try:
                    batch.spans.append(_span(span, resource, scope))
                except wire.BadSpanError as error:
                    batch.refusals[str(error)] += 1


def _span(span: Any, resource: dict[str, Any], scope: str) -> WireSpan:
    ids, status = wire.read_ids(span.trace_id, span.span_id, span.parent_span_id), span.status
    detail = wire.detail(
        _attributes(span.attributes),
        resource=resource,
        scope=scope,
        kind=span.kind,
        status=status.code,
        message=_text(status.message),
        events=[
            {
                "name": _text(e.name),
                "time": str(e.time_unix_nano),
                "attributes": _attributes(e.attributes),
            }
            for e in span.events
        ],
        links=[
            {"traceId": link.trace_id.hex(), "spanId": link.span_id.hex()} for link in span.links
        ],
    )
    return WireSpan(
        *ids, _text(span.name), span.start_time_unix_nano, span.end_time_unix_nano, detail
    )


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace").replace("\x00", "\ufffd")


def _attributes(pairs: Iterable[Any], depth: int = 0) -> dict[str, Any]:
    return {_text(pair.key): _value(pair.value, depth) for pair in pairs}


def _value(value: Any, depth: int) -> Any:
    if text := value.string_value:
        return _text(text)
    match value.WhichOneof("value"):
        case "int_value" | "double_value" | "bool_value" as name:
            return getattr(value, name)
        case "array_value" | "kvlist_value" if depth >= wire.DEEPEST_VALUE:
            return wire.TOO_DEEP
        case "array_value":
            return [_value(each, depth + 1) for each in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values, depth + 1)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "string_value":
            return ""
    return None
