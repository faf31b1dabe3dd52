"""Turns as people read them: what was asked, what was answered, and what fed the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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


@dataclass
class Exchange:
    turn: Turn
    spans: list[Span]
    question: str
    answer: str
    passages: list[str]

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
        turn = self.turn
        before = Turn.objects.filter(session_id=turn.session_id, started_at__lt=turn.started_at)
        history: list[Message] = []
        for each in exchanges(list(before.order_by("-started_at")[:MOST_EARLIER_TURNS])[::-1]):
            history.append({"role": "user", "content": each.question})
            history.append({"role": "assistant", "content": each.answer})
        return [each for each in history if each["content"]] or self._history_sent()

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
        )

    return [exchange(turn) for turn in turns]
