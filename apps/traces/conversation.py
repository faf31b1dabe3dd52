"""Turns as people read them: what was asked, what was answered, and what fed the answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import OuterRef

from apps.core.batches import batched
from apps.core.messages import Message, ToolCall
from apps.core.text import storable
from apps.traces import calls
from apps.traces.bodies import details_of
from apps.traces.conventions import messages
from apps.traces.models import Kind, Turn
from apps.traces.spans import Span
from apps.traces.tree import BY_START

MOST_RETRIEVALS = 20
MOST_TOOL_CALLS = 200
MOST_EARLIER_TURNS = 100
READ_AT_ONCE = 200


@dataclass
class Exchange:
    turn: Turn
    spans: list[Span]
    question: str
    answer: str
    passages: list[str]
    # Those made together read their histories together, when the first is asked for.
    _histories: Callable[[], Mapping[int, list[Message]]]

    def tool_calls(self) -> list[ToolCall]:
        tools = _of_kind(self.spans, Kind.TOOL)[:MOST_TOOL_CALLS]
        found: list[ToolCall] = []
        for span, detail in details_of(tools).items():
            arguments, result = messages.values_of(detail)
            found.append(
                {"name": span.name, "arguments": arguments, "result": span.error or result}
            )
        return found

    def earlier_messages(self) -> list[Message]:
        """The session's earlier turns, or else the history that the model was sent."""
        return self._histories().get(self.turn.id) or self._history_sent()

    def _history_sent(self) -> list[Message]:
        asked = [span for span in self.spans if span.span_id == self.turn.input_span]
        for detail in details_of(asked + _of_kind(self.spans, Kind.MODEL)[:1]).values():
            history: list[Message] = [
                {"role": "user" if said.role == "user" else "assistant", "content": said.text}
                for said in messages.input_of(detail)
                if said.text and said.role in ("user", "assistant")
            ]
            if len(history) > 1 and self.question in history[-1]["content"]:
                return history[:-1]
        return []


def _of_kind(spans: Sequence[Span], kind: str) -> list[Span]:
    return sorted((span for span in spans if span.kind == kind), key=BY_START)


def exchanges(
    turns: Sequence[Turn], spans: Mapping[int, list[Span]] | None = None
) -> list[Exchange]:
    spans = calls.spans_of(turns) if spans is None else spans
    speakers = {
        (turn.id, span.span_id): span
        for turn in turns
        for span in spans[turn.id]
        if span.span_id in (turn.input_span, turn.output_span)
    }
    retrievals = {
        turn.id: _of_kind(spans[turn.id], Kind.RETRIEVAL)[:MOST_RETRIEVALS] for turn in turns
    }
    details = details_of([*speakers.values(), *(s for each in retrievals.values() for s in each)])
    shared_histories = cache(partial(histories, turns))

    def exchange(turn: Turn) -> Exchange:
        asker, answerer = (
            speakers.get((turn.id, id or 0)) for id in (turn.input_span, turn.output_span)
        )
        found = retrievals[turn.id]
        reranked = [span for span in found if messages.is_reranking(details[span])]
        passages = (
            text for span in reranked or found for text in messages.passages_in(details[span])
        )
        return Exchange(
            turn,
            spans[turn.id],
            storable(messages.question_in(details[asker])) if asker else "",
            storable(messages.answer_in(details[answerer])) if answerer else "",
            list(dict.fromkeys(passages)),
            shared_histories,
        )

    return [exchange(turn) for turn in turns]


def histories(turns: Sequence[Turn]) -> dict[int, list[Message]]:
    """By turn id, what was said before it in its session. Each earlier turn is read once."""
    before = Turn.objects.filter(
        session_id=OuterRef("session_id"), started_at__lt=OuterRef("started_at")
    )
    latest = ArraySubquery(before.order_by("-started_at").values("id")[:MOST_EARLIER_TURNS])
    earlier = dict(
        Turn.objects.filter(id__any=[turn.id for turn in turns]).values_list("id", latest)
    )
    wanted = {id for ids in earlier.values() for id in ids}
    said: dict[int, list[Message]] = {}
    for ids in batched(wanted, READ_AT_ONCE):
        batch = Turn.objects.filter(id__any=ids)
        for each in bare_exchanges(list(batch.only("trace_id", "input_span", "output_span"))):
            said[each.turn.id] = [
                {"role": "user", "content": each.question},
                {"role": "assistant", "content": each.answer},
            ]
    return {
        turn_id: [each for id in reversed(ids) for each in said.get(id, ()) if each["content"]]
        for turn_id, ids in earlier.items()
    }


def bare_exchanges(turns: Sequence[Turn]) -> list[Exchange]:
    """For when only the questions and answers are wanted."""
    spans = calls.spans_of(turns)
    speaking = {
        turn.id: [s for s in spans[turn.id] if s.span_id in (turn.input_span, turn.output_span)]
        for turn in turns
    }
    return exchanges(turns, speaking)
