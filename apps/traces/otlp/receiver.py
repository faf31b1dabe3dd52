"""`POST /v1/traces`, by the rules of OTLP/HTTP."""

import gzip
import json
import logging
import threading
import zlib
from collections import Counter
from collections.abc import Callable
from io import BytesIO
from typing import IO, Any

import zstandard
from django.db import DatabaseError, InterfaceError
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from apps.accounts.access import needs_key
from apps.accounts.api_access import require_key
from apps.accounts.models import Capability
from apps.core.disk import FULL, DiskFullError, check_room, is_full
from apps.core.errors import ApiError
from apps.core.metrics import SPANS
from apps.core.uploads import body_stream, read_up_to
from apps.traces.intake import TURN_IS_FULL, take_in
from apps.traces.otlp import protobuf
from apps.traces.otlp.json import JsonDecoder
from apps.traces.otlp.wire import Batch, TooLargeError, UndecodableError

logger = logging.getLogger(__name__)

PROTOBUF, JSON = "application/x-protobuf", "application/json"
LARGEST_BODY = 64 * 1024**2
MOST_SPANS = 100_000
TOO_LARGE = f"The body is over the limit of {LARGEST_BODY >> 20} MiB. Send smaller batches."
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "identity": lambda body: body,
    "gzip": lambda body: gzip.GzipFile(fileobj=body),
    "deflate": lambda body: _inflate(body.read()),
    "zstd": lambda body: zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True),
}
RPC_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}
# Bounds a process's memory, and leaves it threads for pages while the database is slow.
_at_work = threading.BoundedSemaphore(4)
WAIT_SECONDS = 3


@needs_key(Capability.SEND_TRACES)
@csrf_exempt
def receive(request: HttpRequest) -> HttpResponse:
    try:
        batch = _accept(request)
    except DiskFullError:  # OTLP has senders try again after a 503, and drop the spans on a 507.
        return _refuse(request, 503, FULL)
    except ApiError as error:
        return _refuse(request, error.status, error.message)
    except UndecodableError as error:
        return _refuse(request, 400, str(error))
    except TooLargeError as error:
        return _refuse(request, 413, str(error))
    except (DatabaseError, InterfaceError) as error:
        logger.warning("Spans could not be stored: %s", type(error.__cause__ or error).__name__)
        why = FULL if is_full(error) else "The spans could not be stored just now."
        return _refuse(request, 503, f"{why} Send them again.")
    reply = ExportTraceServiceResponse()
    if batch.refusals:
        reply.partial_success.rejected_spans = batch.refusals.total()
        reply.partial_success.error_message = batch.why_refused
    return _reply(request, 200, reply)


def _accept(request: HttpRequest) -> Batch:
    if request.method != "POST":
        raise ApiError(405, "Send spans with POST.")
    try:
        workspace = require_key(request, Capability.SEND_TRACES).workspace()
    except Http404:
        raise ApiError(403, "The API key's owner is no longer in its workspace.") from None
    if request.content_type not in (PROTOBUF, JSON):
        raise ApiError(415, f"Content-Type must be {PROTOBUF} or {JSON}.")
    encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
    if encoding not in DECOMPRESSORS:
        raise ApiError(415, "Content-Encoding must be gzip, deflate or zstd, or left out.")
    if int(request.headers.get("Content-Length") or 0) > LARGEST_BODY:
        raise TooLargeError(TOO_LARGE)
    check_room()
    if not _at_work.acquire(timeout=WAIT_SECONDS):
        raise ApiError(503, "The server is busy. Send the spans again.")
    try:
        batch = _decode(request, _read_body(request, encoding))
        refused = take_in(workspace, batch.spans).refused
    finally:
        _at_work.release()
    batch.refusals += Counter({TURN_IS_FULL: refused})
    SPANS.labels("stored").inc(len(batch.spans) - refused)
    SPANS.labels("refused").inc(batch.refusals.total())
    return batch


def _read_body(request: HttpRequest, encoding: str) -> bytes:
    try:
        body = read_up_to(body_stream(request), LARGEST_BODY + 1)
    except OSError:
        body = None
    if body is None or len(body) < int(request.headers.get("Content-Length") or 0):
        raise ApiError(503, "The body was cut short. Send the spans again.")
    try:
        if len(body) <= LARGEST_BODY:
            body = read_up_to(DECOMPRESSORS[encoding](BytesIO(body)), LARGEST_BODY + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise UndecodableError(f"The body is not valid {encoding}.") from None
    if len(body) > LARGEST_BODY:
        raise TooLargeError(TOO_LARGE)
    return body


def _inflate(body: bytes) -> IO[bytes]:
    inflater = zlib.decompressobj()
    content = inflater.decompress(body, LARGEST_BODY + 1)
    if not inflater.eof and len(content) <= LARGEST_BODY:
        raise EOFError
    return BytesIO(content)


def _decode(request: HttpRequest, body: bytes) -> Batch:
    batch = Batch(MOST_SPANS)
    if request.content_type == PROTOBUF:
        protobuf.decode(body, batch)
    elif body:
        try:
            document = json.loads(
                body.decode("utf-8-sig", "replace"), parse_float=str, strict=False
            )
        except (ValueError, RecursionError) as error:
            raise UndecodableError(f"The body is not valid JSON: {error}.") from None
        JsonDecoder(batch).decode(document)
    return batch


def _refuse(request: HttpRequest, status: int, message: str) -> HttpResponse:
    code = RPC_CODES.get(status, code_pb2.INVALID_ARGUMENT)
    response = _reply(request, status, status_pb2.Status(code=code, message=message))
    if status == 503:
        response["Retry-After"] = 1
    elif status == 405:
        response["Allow"] = "POST"
    return response


def _reply(request: HttpRequest, status: int, message: Message) -> HttpResponse:
    if request.content_type == PROTOBUF:
        return HttpResponse(message.SerializeToString(), PROTOBUF, status)
    return HttpResponse(json_format.MessageToJson(message, indent=None), JSON, status)
