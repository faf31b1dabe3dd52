"""What a turn says about its spans, and a session about its turns, in whatever order they came."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from hashlib import blake2b
from uuid import UUID

from apps.agents.prices import Usage
from apps.core.text import excerpt
from apps.traces import speakers
from apps.traces.models import Kind, Session, Turn
from apps.traces.spans import Span, sum_known
from apps.traces.tree import mark_counted, nest

# Each comes from the outermost span that has it. `service` stands in for a missing `agent`.
FACTS = ("session", "service", "agent", "user_id", "environment", "release", "skill")
FACET_KEYS = {
    "agent": "agent",
    "user_id": "user",
    "environment": "environment",
    "release": "release",
    "skill": "skill",
    "skill_version": "skill_version",
}
TOKENS = tuple(f"{name}_tokens" for name in Usage._fields)
SUMS = (*TOKENS, "busy_ms", "call_count", "model_calls", "errors", "unpriced_calls", "cost")
# Facets that any span adds to, and that stored spans no longer carry.
GATHERED = ("tag=", "metadata.", "user=", "skill=", "skill_version=")
MOST_FACET_KEYS = 100
MOST_FACET_VALUES = 200
TITLE_LENGTH = 160
MILLISECOND = timedelta(milliseconds=1)


def session_id_of(workspace_id: UUID, key: str | UUID) -> UUID:
    """The same for the same session id, or for a trace id when the trace stands alone."""
    name = b"t" + key.bytes if isinstance(key, UUID) else b"s" + key.encode()
    return UUID(bytes=blake2b(name, key=workspace_id.bytes, digest_size=16).digest(), version=4)


class Digest:
    """Brings a turn up to date with its spans. Stored ones need a detail only if they may speak."""

    def __init__(self, turn: Turn, spans: Sequence[Span], *, reads_text: bool = True) -> None:
        self.turn, self.external_id, self.question, self.answer = turn, "", "", ""
        nodes, outermost = nest(spans), sorted(spans, key=speakers.outermost)
        # The service's name stands in for the agent's only until a span gives one.
        has_agent = turn.suppliers and turn.suppliers[FACTS.index("agent")] is not None
        carried = (*GATHERED, "agent=") if has_agent else GATHERED
        self._take_facts(outermost)
        if reads_text:
            askers, answerers = speakers.candidates(nodes)
            turn.input_span, self.question = speakers.question(askers)
            turn.output_span, self.answer = speakers.answer(answerers)
            turn.title = excerpt(self.question or outermost[0].name, TITLE_LENGTH)
        turn.has_root = outermost[0].parent_id is None
        mark_counted(nodes)
        self._add_up(spans)
        self._gather_facets(spans, {each for each in turn.facets if each.startswith(carried)})

    def _take_facts(self, outermost: Sequence[Span]) -> None:
        turn = self.turn
        suppliers = dict(zip(FACTS, turn.suppliers or [None] * len(FACTS), strict=True))
        stored = set(suppliers.values())
        settled: set[str] = set()
        for span in outermost:
            if span.span_id in stored:
                settled.update(fact for fact in FACTS if suppliers[fact] == span.span_id)
            for fact in span.facts.keys() - settled:
                if fact not in suppliers:
                    continue
                settled.add(fact)
                suppliers[fact], value = span.span_id, span.facts[fact]
                if fact == "session":
                    self.external_id = value
                    turn.session_id = session_id_of(turn.workspace_id, value)
                elif fact == "service":
                    turn.agent = value if suppliers["agent"] is None else turn.agent
                else:
                    setattr(turn, fact, value)
                if fact == "skill":
                    version = span.facts.get("skill_version")
                    turn.skill_version = f"{value} {version}" if version else ""
        turn.suppliers = list(suppliers.values())
        if suppliers["session"] is None:
            turn.session_id = session_id_of(turn.workspace_id, turn.trace_id)

    def _add_up(self, spans: Sequence[Span]) -> None:
        turn = self.turn
        counted = [span for span in spans if span.is_counted]
        columns = list(zip(*(span.usage for span in counted), strict=True)) or [()] * len(TOKENS)
        turn.input_tokens, turn.output_tokens = map(sum_known, columns[:2])
        turn.cache_read_tokens, turn.cache_write_tokens, turn.reasoning_tokens = map(
            sum, columns[2:]
        )
        turn.cost = sum_known(span.cost for span in counted)
        turn.started_at = min(span.started_at for span in spans)
        turn.ended_at = max(span.ended_at for span in spans)
        turn.busy_ms = (turn.ended_at - turn.started_at) // MILLISECOND
        turn.call_count = len(spans)
        turn.model_calls = sum(span.is_model_call for span in spans)
        turn.errors = sum(bool(span.error) for span in spans)
        turn.unpriced_calls = sum(span.is_unpriced for span in spans)

    def _gather_facets(self, spans: Sequence[Span], facets: set[str]) -> None:
        turn = self.turn
        for span in spans:
            facets.update(span.facets)
            if span.model and (span.is_counted or span.is_model_call):
                facets.add(f"model={span.model}")
            elif span.kind == Kind.TOOL:
                facets.add(f"tool={span.name}")
        facets.update(
            f"{key}={value}" for name, key in FACET_KEYS.items() if (value := getattr(turn, name))
        )
        turn.facets = _capped(facets)


def _capped(facets: Iterable[str]) -> list[str]:
    """Metadata such as a request id would otherwise grow a long session without end."""
    ordered = sorted(facets)
    if len(ordered) <= MOST_FACET_KEYS:
        return ordered
    kept: list[str] = []
    seen: Counter[str] = Counter()
    for facet in ordered:
        key = facet.partition("=")[0]
        if key in seen or len(seen) < MOST_FACET_KEYS or not key.startswith("metadata."):
            seen[key] += 1
            if seen[key] <= MOST_FACET_VALUES:
                kept.append(facet)
    return kept


def only_grew(before: Turn, after: Turn) -> bool:
    """Whether `absorb` can apply the change, with no need to read the session's other turns."""
    return (
        before.session_id == after.session_id
        and set(before.facets) <= set(after.facets)
        and all(getattr(after, name) is not None or getattr(before, name) is None for name in SUMS)
    )


def contests(session: Session, turn: Turn) -> bool:
    """Whether a turn that came out of order may be the earliest to name an agent or a user."""
    pairs = ((session.agent, turn.agent), (session.user_id, turn.user_id))
    differs = any(held and given and held != given for held, given in pairs)
    return differs and turn.started_at <= session.ended_at


def absorb(session: Session, turn: Turn, before: Turn | None = None) -> None:
    totals, added, removed = vars(session), vars(turn), vars(before) if before else {}
    for name in SUMS:
        if added[name] is not None:
            totals[name] = (totals[name] or 0) + added[name] - (removed.get(name) or 0)
    is_first = not session.turn_count or turn.started_at <= session.started_at
    for name in ("title", "agent", "user_id"):
        if added[name] and (is_first or not totals[name]):
            totals[name] = added[name]
    if is_first:
        session.started_at = turn.started_at
    if not session.turn_count or turn.ended_at > session.ended_at:
        session.ended_at = turn.ended_at
    session.turn_count += before is None
    session.facets = _capped({*session.facets, *turn.facets})
