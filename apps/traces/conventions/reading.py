"""A sender's span in the product's own terms."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from apps.agents.price_list import vendor_named
from apps.agents.prices import tier_named
from apps.core.text import as_text, excerpt, parse_json
from apps.traces.conventions.names import KINDS, METADATA_PREFIXES, NAMES
from apps.traces.conventions.usage import read_cost, read_usage
from apps.traces.models import Kind
from apps.traces.otlp.wire import STATUS_ERROR, STATUS_OK, WireSpan
from apps.traces.spans import MODEL_KINDS, Span

FIELD_OF = {
    name: (field, rank) for field, names in NAMES.items() for rank, name in enumerate(names)
}
KIND_OF = {word: kind for kind, words in KINDS.items() for word in words}
FACTS = frozenset(
    {"session", "user_id", "agent", "service", "environment", "release", "skill", "skill_version"}
)
SPENDING = frozenset(
    {"input_tokens", "output_tokens", "usage_details", "cost", "input_cost", "cost_details"}
)
# A turn has one of each, but can be found by those of any of its spans.
ANY_SPANS = {"user_id": "user", "agent": "agent", "skill": "skill"}
# With one of these in its name, no filter could be written for a key.
WITHOUT_OPERATORS = str.maketrans("=!<>", "____")
LONGEST_NAME = 200
LONGEST_SESSION_ID = 2000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST_NS = 10**18  # In 2001. Below it, a time is unset or in another unit.
CLOCK_ERROR = timedelta(days=1)


def _fields(attributes: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The known attributes by their field, and the tags and metadata as facets."""
    found: dict[str, Any] = {}
    ranks: dict[str, int] = {}
    metadata: dict[str, Any] = {}
    for name, value in attributes.items():
        if value is None or value == "":
            continue
        if known := FIELD_OF.get(name):
            field, rank = known
            if rank < ranks.get(field, 99):
                found[field], ranks[field] = value, rank
        elif name.startswith(METADATA_PREFIXES):
            prefix = next(each for each in METADATA_PREFIXES if name.startswith(each))
            metadata[name.removeprefix(prefix)] = parse_json(value, opening='"')
    has_facets = metadata or "tags" in found or "metadata" in found
    return found, list(_facets(found, metadata)) if has_facets else []


def _facets(found: Mapping[str, Any], metadata: dict[str, Any]) -> Iterator[str]:
    tags = parse_json(found.get("tags", []))
    for tag in tags if isinstance(tags, list) else [tags]:
        if name := _name(tag):
            yield f"tag={name}"
    whole = parse_json(found.get("metadata"))
    for key, value in ((whole if isinstance(whole, dict) else {}) | metadata).items():
        if isinstance(value, str | int | float) and 0 < len(text := as_text(value)) <= LONGEST_NAME:
            yield f"metadata.{key[:80].translate(WITHOUT_OPERATORS)}={text}"


def _name(value: Any) -> str:
    return (value if type(value) is str else "" if value is None else as_text(value))[:LONGEST_NAME]


class SpanReader:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self.latest_ns = int((now + CLOCK_ERROR).timestamp()) * 10**9
        self._resource: object = None
        self._inherited: tuple[dict[str, str], list[str]] = ({}, [])

    def read(self, wire: WireSpan) -> Span:
        detail = wire.detail
        found, facets = _fields(detail["attributes"])
        facts, shared_facets = self._of_resource(detail.get("resource", {}))
        facts = facts | _facts(found)
        kind, name = _kind(found), wire.name
        if kind == Kind.TOOL:
            detail["name"], name = name, found.get("tool") or found.get("entity") or name
        elif kind == Kind.AGENT and "agent" not in facts and _declared(found) == "agent":
            facts["agent"] = _name(found.get("entity") or name)
        facets += (f"{key}={facts[fact]}" for fact, key in ANY_SPANS.items() if fact in facts)
        if "skill" in facts and "skill_version" in facts:
            facets.append(f"skill_version={facts['skill']} {facts['skill_version']}")
        span = Span(
            wire.trace_id,
            wire.span_id,
            _name(name) or "Unnamed",
            kind,
            *self._times(wire),
            wire.parent_id,
            _error(found, detail),
            facts=facts,
            facets=facets + shared_facets,
            detail=detail,
        )
        if kind in MODEL_KINDS or not SPENDING.isdisjoint(found):
            span.provider = vendor_named(_name(found.get("provider")))
            span.requested_model = _name(found.get("requested_model"))
            span.model = _name(found.get("model")) or span.requested_model
            span.usage, span.cost = read_usage(found), read_cost(found)
            if "tier" in found:
                span.tier = tier_named(found["tier"])
        return span

    def _of_resource(self, resource: Mapping[str, Any]) -> tuple[dict[str, str], list[str]]:
        if resource is not self._resource:
            found, facets = _fields(resource)
            if str(found.get("service")).startswith("unknown_service"):
                del found["service"]
            self._resource, self._inherited = resource, (_facts(found), facets)
        return self._inherited

    def _times(self, wire: WireSpan) -> tuple[datetime, datetime]:
        """An impossible time gives way to the span's other one, or else to the time it came."""
        start, end = wire.start_ns, wire.end_ns
        if not EARLIEST_NS <= start <= end <= self.latest_ns:
            wire.detail["sent_times"] = [str(start), str(end)]
            usable = [each for each in (start, end) if EARLIEST_NS <= each <= self.latest_ns]
            if not usable:
                return self.now, self.now
            start = end = usable[0]
        return EPOCH + timedelta(0, 0, start // 1000), EPOCH + timedelta(0, 0, end // 1000)


def _facts(found: Mapping[str, Any]) -> dict[str, str]:
    facts = {field: _name(found[field]) for field in FACTS.intersection(found)}
    if "session" in facts:
        facts["session"] = as_text(found["session"])[:LONGEST_SESSION_ID]
    return facts


def _declared(found: Mapping[str, Any]) -> str:
    return str(found.get("kind", "")).rpartition(".")[2].lower()


def _kind(found: Mapping[str, Any]) -> str:
    if "kind" in found:
        return KIND_OF.get(_declared(found), "other")
    if "tool" in found:
        return "tool"
    if "model" in found or "requested_model" in found:
        return "model"
    return "agent" if "agent" in found else "other"


def _error(found: Mapping[str, Any], detail: Mapping[str, Any]) -> str:
    code = detail.get("status")
    is_typed = "error_type" in found and code != STATUS_OK
    if not (code == STATUS_ERROR or is_typed or found.get("level") == "ERROR"):
        return ""
    for event in detail.get("events", ()):
        if event["name"] == "exception":
            found = {**_fields(event["attributes"])[0], **found}
    kind = _name(found.get("error_type"))
    message = as_text(detail.get("message") or found.get("error_message") or "")
    parts = [message] if kind.rpartition(".")[2] in message else [kind, message]
    return excerpt(": ".join(filter(None, parts)), 300) or "Error"
