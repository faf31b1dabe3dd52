"""What both of OTLP's encodings decode to."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

STATUS_OK, STATUS_ERROR = 1, 2
DEEPEST_VALUE = 32
TOO_DEEP = f"[cut: nested over {DEEPEST_VALUE} deep]"


class UndecodableError(Exception):
    """The whole request or file can never be read."""


class TooLargeError(Exception):
    pass


class BadSpanError(ValueError):
    """One span is refused, and the rest are kept."""


class WireSpan(NamedTuple):
    trace_id: UUID
    span_id: int
    parent_id: int | None
    name: str
    start_ns: int
    end_ns: int
    detail: dict[str, Any]


@dataclass
class Batch:
    most_spans: int
    spans: list[WireSpan] = field(default_factory=list)
    refusals: Counter[str] = field(default_factory=Counter)

    def expect(self, count: int) -> None:
        if len(self.spans) + self.refusals.total() + count > self.most_spans:
            raise TooLargeError(f"There are more spans than the limit of {self.most_spans:,}.")

    @property
    def why_refused(self) -> str:
        return " ".join(f"{why} ({count:,})." for why, count in self.refusals.most_common(5))


@lru_cache(maxsize=1024)
def _trace_id(raw: bytes) -> UUID:
    return UUID(bytes=raw)


def read_ids(trace: bytes, span: bytes, parent: bytes) -> tuple[UUID, int, int | None]:
    if len(trace) != 16 or not any(trace):
        raise BadSpanError("A trace id must be 16 bytes, not all zero")
    if len(span) != 8 or not any(span):
        raise BadSpanError("A span id must be 8 bytes, not all zero")
    if len(parent) not in (0, 8):
        raise BadSpanError("A parent span id must be 8 bytes, or empty")
    parent_id = int.from_bytes(parent, signed=True) or None
    return _trace_id(trace), int.from_bytes(span, signed=True), parent_id


def detail(attributes: dict[str, Any], **rest: Any) -> dict[str, Any]:
    return {"attributes": attributes, **{name: value for name, value in rest.items() if value}}
