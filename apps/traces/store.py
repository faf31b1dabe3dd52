"""Writing spans. Storing is idempotent, and does not depend on order or batching."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from apps.core.bulk import copy_models, copy_rows, reserve_ids, update_models
from apps.traces import bodies, calls, finishing, rollups, speakers, words
from apps.traces.locks import TURNS_AT_ONCE, lock_sessions, lock_turns, stored_turns
from apps.traces.models import Body, Label, Session, Source, Turn, Words
from apps.traces.spans import Span
from apps.traces.summaries import Digest, absorb, contests, only_grew
from apps.traces.tree import nest

SPANS_AT_ONCE = 5000


@dataclass
class Change:
    """One turn's part in a transaction."""

    turn: Turn
    new: list[Span] = field(default_factory=list)
    packed: list[bodies.Packed] = field(default_factory=list)
    before: Turn | None = None
    altered: list[Span] = field(default_factory=list)
    external_id: str = ""
    words: str | None = None


class Stored(NamedTuple):
    new: int
    refused: int


def store_spans(
    workspace_id: UUID, spans: Iterable[Span], *, source: str = Source.REAL, full_at: float = inf
) -> Stored:
    """A turn keeps its first source. Once it has `full_at` spans, it takes only a missing root."""
    new = refused = 0
    for group in _by_trace(spans):
        # Worked out before any lock is held, and again only for turns that turn out to exist.
        changes = [_new_turn(workspace_id, source, each) for each in group]
        arrived = {change.turn.trace_id: change for change in changes}
        with transaction.atomic():
            known = []
            for turn in lock_turns(workspace_id, list(arrived)):
                gains_root = arrived[turn.trace_id].turn.has_root and not turn.has_root
                if turn.call_count < full_at or gains_root:
                    known.append(turn)
                else:
                    refused += len(arrived.pop(turn.trace_id).new)
            new += write(_merged(list(arrived.values()), known))
    return Stored(new, refused)


def store_own_spans(workspace_id: UUID, spans: Iterable[Span], *, source: str) -> None:
    """For the engine's calls. Nobody else knows their trace ids, so they need no locks."""
    changes = [
        _new_turn(workspace_id, source, each) for group in _by_trace(spans) for each in group
    ]
    if changes:
        with transaction.atomic(savepoint=False):
            known = stored_turns(workspace_id, [change.turn.trace_id for change in changes])
            write(_merged(changes, known))


def _by_trace(spans: Iterable[Span]) -> Iterator[list[list[Span]]]:
    traces: dict[UUID, dict[int, Span]] = defaultdict(dict)
    for span in spans:
        traces[span.trace_id].setdefault(span.span_id, span)
    group: list[list[Span]] = []
    size = 0
    for trace in traces.values():
        if len(group) == TURNS_AT_ONCE or size >= SPANS_AT_ONCE:
            yield group
            group, size = [], 0
        group.append(list(trace.values()))
        size += len(trace)
    if group:
        yield group


def _new_turn(workspace_id: UUID, source: str, spans: list[Span]) -> Change:
    turn = Turn(workspace_id=workspace_id, source=source, trace_id=spans[0].trace_id, suppliers=[])
    digest = Digest(turn, spans)
    change = Change(turn, spans, list(bodies.pack(spans)), external_id=digest.external_id)
    if source == Source.REAL:
        change.words = words.as_vector(digest.question, digest.answer)
    return change


def _merged(changes: list[Change], known: list[Turn]) -> list[Change]:
    by_trace = {change.turn.trace_id: change for change in changes}
    stored, growing = calls.spans_of(known), []
    for turn in known:
        arrived, seen = by_trace.pop(turn.trace_id), {span.span_id for span in stored[turn.id]}
        if new := [span for span in arrived.new if span.span_id not in seen]:
            is_same = len(new) == len(arrived.new)
            growing.append((turn, new, arrived.packed if is_same else list(bodies.pack(new))))
    sides = (speakers.candidates(nest(stored[turn.id] + new)) for turn, new, _ in growing)
    bodies.load_details(span for both in sides for side in both for span in side)
    for turn, new, packed in growing:
        by_trace[turn.trace_id] = revise(turn, stored[turn.id], new)
        by_trace[turn.trace_id].packed = packed
    return list(by_trace.values())


def revise(
    turn: Turn, stored: list[Span], new: Sequence[Span] = (), altered: Iterable[Span] = ()
) -> Change:
    """A locked turn, worked out afresh from all its spans."""
    change = Change(copy(turn), list(new), before=turn)
    states = [calls.changing(span) for span in stored]
    digest = Digest(change.turn, [*stored, *new], reads_text=bool(new))
    recounted = (s for s, state in zip(stored, states, strict=True) if calls.changing(s) != state)
    change.altered = list({*altered, *recounted})
    if turn.source == Source.REAL:
        change.external_id = digest.external_id
        if (change.turn.input_span, change.turn.output_span) != (turn.input_span, turn.output_span):
            change.words = words.as_vector(digest.question, digest.answer)
    else:  # An attempt points at its session, whatever id the tested agent exports.
        change.turn.session_id = turn.session_id
    return change


def write(changes: list[Change]) -> int:
    """Returns how many spans it added."""
    if not changes:
        return 0
    added = [change.turn for change in changes if not change.before]
    revised = [change.turn for change in changes if change.before]
    for turn, turn_id in zip(added, reserve_ids(Turn, len(added)), strict=True):
        turn.id = turn_id
    packed = [each for change in changes for each in change.packed]
    body_ids = reserve_ids(Body, len(packed))
    for body, body_id in zip(packed, body_ids, strict=True):
        for span in body.spans:
            span.body_id = body_id

    rollups.subtract([turn.id for turn in revised])
    copy_rows(Body, ["id", "data"], zip(body_ids, (body.data for body in packed), strict=True))
    calls.insert((change.turn, span) for change in changes for span in change.new)
    calls.update((change.turn, span) for change in changes for span in change.altered)
    copy_models(added)
    update_models(revised)
    rollups.add([change.turn.id for change in changes])
    _write_words([change for change in changes if change.words is not None])
    _write_sessions(changes)
    finishing.restart_clocks([c.turn for c in changes if c.new and c.turn.source == Source.REAL])
    return sum(len(change.new) for change in changes)


def _write_words(changes: list[Change]) -> None:
    if outdated := [change.turn.id for change in changes if change.before]:
        Words.objects.filter(turn_id__any=outdated).delete()
    if changes:
        rows = ((each.turn.id, each.turn.session_id, each.words) for each in changes)
        copy_rows(Words, ["turn", "session_id", "words"], rows)


def _write_sessions(changes: list[Change]) -> None:
    ids = {turn.session_id for each in changes for turn in (each.turn, each.before) if turn}
    # A new turn with no session id is a new session, which its own lock covers.
    shared = ids - {
        each.turn.session_id for each in changes if not (each.before or each.external_id)
    }
    lock_sessions(shared)
    sessions = (
        {each.id: each for each in Session.objects.filter(id__any=list(shared))} if shared else {}
    )
    known = set(sessions)
    stale: set[UUID] = set()
    for change in changes:
        turn, before = change.turn, change.before
        if turn.session_id not in sessions:
            sessions[turn.session_id] = _blank_session(turn, change.external_id)
        if before and before.session_id != turn.session_id:
            stale.add(before.session_id)
            _move_marks(before, turn.session_id)
            before = None
        if (before and not only_grew(before, turn)) or contests(sessions[turn.session_id], turn):
            stale.add(turn.session_id)
        absorb(sessions[turn.session_id], turn, before)
    if stale:
        _recount(sessions, stale)
    for session in sessions.values():
        session.listed_at = session.listed_at if session.id in known else session.started_at
    copy_models([each for each in sessions.values() if each.id not in known])
    update_models([each for each in sessions.values() if each.id in known])


def _blank_session(like: Turn | Session, external_id: str) -> Session:
    return Session(
        id=like.session_id if isinstance(like, Turn) else like.id,
        workspace_id=like.workspace_id,
        source=like.source,
        external_id=external_id,
        listed_at=like.started_at if isinstance(like, Turn) else like.listed_at,
    )


def _move_marks(turn: Turn, session_id: UUID) -> None:
    Label.objects.filter(session_id=turn.session_id, turn=turn).update(session_id=session_id)
    Words.objects.filter(turn=turn).update(session_id=session_id)


def _recount(sessions: dict[UUID, Session], stale: set[UUID]) -> None:
    for session_id in stale:
        sessions[session_id] = _blank_session(
            sessions[session_id], sessions[session_id].external_id
        )
    for turn in Turn.objects.filter(session_id__any=list(stale)).order_by("started_at", "trace_id"):
        absorb(sessions[turn.session_id], turn)
    if emptied := [session_id for session_id in stale if not sessions[session_id].turn_count]:
        Label.objects.filter(session_id__any=emptied).delete()
        Session.objects.filter(id__any=emptied).delete()
        for session_id in emptied:
            del sessions[session_id]
