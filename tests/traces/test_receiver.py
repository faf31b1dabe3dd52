import base64
import gzip
import json
import threading
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import zstandard
from django.db import connection
from django.test import Client
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from apps.core import locks
from apps.traces import intake
from apps.traces.models import Call, Turn
from tests.support.factories import make_key
from tests.support.otlp import JSON, PROTOBUF, Sender, as_protobuf, chat, request, span, usage

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["role", "type", "content", "parts", "messages", "tool_calls", "0", "values"]
            )
            | st.sampled_from(
                ["key", "value", "stringValue", "intValue", "arrayValue", "code", "input"]
            ),
            inner,
            max_size=4,
        )
    ),
    max_leaves=12,
)


def test_every_encoding_gives_the_same_trace(send, only):
    spans = chat(trace=0xABCDEF)
    shouted = json.dumps(
        request([each | {"traceId": each["traceId"].upper(), "new": 1} for each in spans])
    )
    assert send.post(shouted, f"{JSON}; charset=utf-8").content == b"{}"
    first = only()
    for encoding, compress in (
        ("identity", bytes),
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("zstd", zstandard.compress),
    ):
        reply = send.post(compress(as_protobuf(spans)), PROTOBUF, Content_Encoding=encoding)
        assert (reply.status_code, reply["Content-Type"], reply.content) == (200, PROTOBUF, b"")
    assert only() == first
    assert (first["calls"], first["turns"][0]["traceId"]) == (2, f"{0xABCDEF:032x}")


def test_times_as_numbers_keep_every_digit(send):
    send(
        span(1) | {"startTimeUnixNano": 1777555053780274999, "endTimeUnixNano": 1777555053780275000}
    )
    call = Call.objects.get()
    assert (call.started_at.microsecond, call.ended_at.microsecond) == (780274, 780275)


def test_an_empty_request_succeeds(send):
    for body, kind in ((as_protobuf([]), PROTOBUF), (b"{}", JSON)):
        assert send.post(body, kind).status_code == 200


def test_a_bad_span_does_not_lose_its_batch(send, only):
    bad = [span(0), span(5) | {"traceId": "abcd"}, span(6) | {"parentSpanId": "ab"}]
    reply = ExportTraceServiceResponse.FromString(
        send.post(as_protobuf(chat() + bad), PROTOBUF).content
    )
    assert reply.partial_success.rejected_spans == 3
    assert "16 bytes" in reply.partial_success.error_message
    worse = [*bad, span(7) | {"spanId": "ziprJqtLsl8="}, span(8) | {"attributes": 3}, None]
    partial = send.post(json.dumps(request(chat() + worse))).json()["partialSuccess"]
    assert (partial["rejectedSpans"], only()["calls"]) == ("6", 2)


def test_unstorable_text_gets_a_replacement_character(send, only):
    send(
        *chat(
            "a\x00b\ud800c", '[{"role":"assistant","content":"x\\u0000\\ud83d"}]', user_id="u\x00"
        )
    )
    broken = as_protobuf(chat("@@@", trace=2, session="s")).replace(b"@@@", b"\xed\xa0\x80")
    assert only()["userId"] == "u\ufffd"
    assert [only()["turns"][0][side] for side in ("input", "output")] == [
        "a\ufffdb\ufffdc",
        "x\ufffd\ufffd",
    ]
    assert send.post(broken, PROTOBUF).content == b""
    assert set(only(query="s")["title"]) == {"\ufffd"}


def test_refusals_are_a_status_in_the_requests_encoding(send, owner, workspace):
    reader = Sender(make_key(owner, workspace, ["evals:read"]))
    for sender, body, headers, status, words in (
        (Sender("tsk_a_b"), b"", {}, 401, "API key"),
        (reader, b"", {}, 403, "traces:write"),
        (send, b"\xff\xff\xff", {}, 400, "not"),
        (send, b"plain", {"Content_Encoding": "gzip"}, 400, "gzip"),
        (send, zlib.compress(b"{}")[:-2], {"Content_Encoding": "deflate"}, 400, "deflate"),
        (send, b"x", {"Content_Encoding": "br"}, 415, "gzip"),
    ):
        binary, text = (sender.post(body, kind, **headers) for kind in (PROTOBUF, JSON))
        assert (binary.status_code, binary["Content-Type"], text.status_code) == (
            status,
            PROTOBUF,
            status,
        )
        assert words in Status.FromString(binary.content).message
        assert words in text.json()["message"]
    assert send.post(b"x", "text/plain").status_code == 415
    assert (
        send.post(b"[" * 100_000).status_code
        == send.post(b'{"resourceSpans": 1}').status_code
        == 400
    )


def test_the_key_can_be_a_basic_password(api, only):
    basic = base64.b64encode(f"pk-anything:{api.key}".encode()).decode()
    reply = Client().post(
        "/api/public/otel/v1/traces",
        as_protobuf(chat()),
        PROTOBUF,
        headers={"Authorization": f"Basic {basic}"},
    )
    assert (reply.status_code, only()["calls"]) == (200, 2)


def test_a_5_mb_attribute_is_kept(send, only, pages, workspace):
    send(*chat("word " * 1_000_000))
    session = only()
    assert len(session["turns"][0]["input"]) == 5_000_000
    assert "Cut here" in pages.get(f"/w/{workspace.slug}/traces/{session['id']}/").text


def test_a_body_that_inflates_past_the_limit_is_refused_in_bounded_memory(send):
    bomb = gzip.compress(bytes(16 << 20)) * 64
    tracemalloc.start()
    reply = send.post(bomb, Content_Encoding="gzip")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (reply.status_code, "64 MiB" in reply.json()["message"]) == (413, True)
    assert peak < 200 << 20
    assert (
        send.post(zlib.compress(bytes(65 << 20), 1), Content_Encoding="deflate").status_code == 413
    )


@given(st.sampled_from([*span(), "status", "events", "links", "kind"]), JSON_VALUES)
def test_no_shape_of_span_breaks_a_batch(send, field, value):
    assert send.post(json.dumps(request([span(1) | {field: value}]))).status_code == 200


@given(JSON_VALUES, st.integers(1, 2**64))
def test_no_shape_of_attribute_breaks_intake_or_a_page(send, pages, workspace, api, value, trace):
    names = ("input.value", "output.value", "metadata", "tag.tags", "gen_ai.retrieval.documents")
    names += (
        "langfuse.observation.usage_details",
        "langfuse.observation.cost_details",
        "llm.cost.total",
    )
    attributes = dict.fromkeys(names, json.dumps(value))
    kinds = enumerate(("LLM", "RETRIEVER"), 1)
    send(
        *(span(n, attributes | {"openinference.span.kind": kind}, trace=trace) for n, kind in kinds)
    )
    api.get(f"/traces/sessions/{(given_id := f'{trace:032x}')}/turns")
    assert (
        pages.get(
            f"/w/{workspace.slug}/traces/{api.get(f'/traces/sessions/{given_id}')['id']}/"
        ).status_code
        == 200
    )


def in_parallel(key, batches):
    start = threading.Barrier(len(batches))

    def deliver(spans):
        start.wait()
        try:
            return Sender(key).post(json.dumps(request(spans))).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(len(batches)) as pool:
        return set(pool.map(deliver, batches))


@pytest.mark.django_db(transaction=True)
def test_parallel_batches_neither_deadlock_nor_miscount(api, sessions):
    def call(number, trace):
        return span(
            number,
            usage() | {"session.id": "ab"[(trace + number // 5) % 2]},
            trace=trace,
            parent=99,
        )

    assert in_parallel(api.key, [[span(n, usage(), trace=9, parent=99)] for n in range(1, 21)]) == {
        200
    }
    crossed = [[call(n, trace) for trace in ((1, 2) if n % 2 else (2, 1))] for n in range(1, 13)]
    assert in_parallel(api.key, crossed) == {200}
    assert sorted(each["inputTokens"] for each in sessions()) == [1200, 1200, 2000]
    assert sum(each["inputTokens"] for each in api.get("/analytics/series")["items"]) == 4400


@pytest.mark.django_db(transaction=True)
def test_a_blocked_database_is_a_503_and_loses_nothing(send, only, monkeypatch):
    monkeypatch.setattr(locks, "LONGEST_WAIT", "100ms")
    with psycopg.connect(**connection.get_connection_params() | {"cursor_factory": None}) as other:
        other.execute("LOCK traces_call")
        reply = send.post(json.dumps(request(chat())))
    assert (reply.status_code, reply["Retry-After"]) == (503, "1")
    send(*chat())
    assert only()["calls"] == 2


def test_a_full_turn_takes_only_its_root_and_holds_up_no_other(send, monkeypatch):
    monkeypatch.setattr(intake, "MOST_IN_A_TURN", 2)
    send(span(2, parent=1), span(3, parent=1))
    reply = send.post(json.dumps(request([span(4, parent=1), *chat(trace=2)]))).json()
    assert reply["partialSuccess"]["rejectedSpans"] == "1"
    assert "A trace holds at most" in reply["partialSuccess"]["errorMessage"]
    send(span(1))
    assert "partialSuccess" in send.post(json.dumps(request([span(5)]))).json()
    assert list(Turn.objects.order_by("trace_id").values_list("call_count", flat=True)) == [3, 2]
