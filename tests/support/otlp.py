"""Spans as a sender writes them, in either of OTLP's encodings."""

import base64
import json
import time

from django.test import Client
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PROTOBUF, JSON = "application/x-protobuf", "application/json"
AN_HOUR_AGO = int(time.time()) - 3600


def any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(each) for each in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    name = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[
        type(value)
    ]
    return {name: str(value) if name == "intValue" else value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(
    id=1, attributes=None, *, trace=1, parent=0, at=AN_HOUR_AGO, seconds=1, name="step", **rest
):
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(int(at * 1000) * 10**6),
        "endTimeUnixNano": str(int((at + seconds) * 1000) * 10**6),
        "attributes": pairs(attributes or {}),
        **rest,
    }


def usage(given=100, output=10, model="gpt-4o", **more):
    """The attributes of a model call. Further counts go by the ends of their names."""
    counts = {"input_tokens": given, "output_tokens": output, **more}
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        **{f"gen_ai.usage.{name}": count for name, count in counts.items() if count is not None},
    }


def chat(
    question="Hello", answer="Hi", *, trace=1, session=None, at=AN_HOUR_AGO, model="gpt-4o", **about
):
    """A turn: an agent over one model call. `about` has `_` for the dots in attribute names."""
    root = {"openinference.span.kind": "AGENT", "agent.name": "support"}
    root |= {"input.value": question, "output.value": answer}
    root |= {name.replace("_", "."): value for name, value in about.items()}
    root |= {"session.id": session} if session else {}
    return [
        span(2, usage(model=model), trace=trace, parent=1, at=at),
        span(1, root, trace=trace, at=at, seconds=2),
    ]


def request(spans, resource=None):
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": spans}]}
    return {"resourceSpans": [group]}


def as_protobuf(spans, resource=None):
    def with_base64_ids(each):
        names = ("traceId", "spanId", "parentSpanId")
        return each | {name: base64.b64encode(bytes.fromhex(each[name])).decode() for name in names}

    document = request(list(map(with_base64_ids, spans)), resource)
    return json_format.ParseDict(document, ExportTraceServiceRequest()).SerializeToString()


class Sender:
    def __init__(self, key):
        self.client = Client(headers={"Authorization": f"Bearer {key}"}, enforce_csrf_checks=True)

    def post(self, body, content_type=JSON, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client.generic(
            "POST", "/v1/traces", body, CONTENT_TYPE=content_type, headers=named
        )

    def __call__(self, *spans, resource=None):
        reply = self.post(json.dumps(request(list(spans), resource)))
        assert (reply.status_code, reply.json()) == (200, {})
