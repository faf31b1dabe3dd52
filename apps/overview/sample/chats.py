"""A month of chats with the shop's agents. The programs really answer; the clock is simulated."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from apps.overview.sample import shop
from apps.overview.sample.programs import PROGRAMS, look_up_help
from apps.traces.otlp.wire import STATUS_ERROR, WireSpan, detail

DAYS = 30
CHATS = 480
# Until how many days ago each ran, and its clerk. The last sets off the monitor's alert.
RELEASES = ((14, "1.4.2", "basic-clerk"), (4, "1.5.0", "careful-clerk"), (0, "1.6.0", "curt-clerk"))
INSTRUCTIONS = f"You answer the customers of a homeware shop.\n\n{shop.POLICY}"


class Turn:
    """Records one request as an instrumented application would."""

    def __init__(self, rng: random.Random, start: float, resource: dict[str, str]) -> None:
        self.rng, self.start, self.clock, self.resource = rng, start, start, resource
        self.trace_id, self.root_id = UUID(int=rng.getrandbits(128)), rng.getrandbits(62) + 1
        self.spans: list[WireSpan] = []

    def step(self, name: str, seconds: float, attributes: dict[str, Any], error: str = "") -> None:
        start, self.clock = self.clock, self.clock + seconds * self.rng.lognormvariate(0, 0.4)
        whole = detail(
            attributes, resource=self.resource, status=STATUS_ERROR * bool(error), message=error
        )
        span_id = self.rng.getrandbits(62) + 1
        self.spans.append(
            WireSpan(self.trace_id, span_id, self.root_id, name, _ns(start), _ns(self.clock), whole)
        )

    def ask(self, model: str, question: str, reply: dict[str, Any], *, is_cached: bool) -> None:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.input.messages": [_said("system", INSTRUCTIONS), _said("user", question)],
            "gen_ai.output.messages": [{"role": "assistant", "parts": [reply]}],
            "gen_ai.usage.input_tokens": len(f"{INSTRUCTIONS} {question}".split()),
            "gen_ai.usage.cache_read.input_tokens": len(INSTRUCTIONS.split()) * is_cached,
            "gen_ai.usage.output_tokens": len(str(reply).split()),
        }
        self.step(f"chat {model}", 1.2, attributes)

    def end(self, agent: str, question: str, answer: str, about: dict[str, Any]) -> list[WireSpan]:
        attributes = about | {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent,
            "gen_ai.input.messages": [_said("user", question)],
            "gen_ai.output.messages": [_said("assistant", answer)],
        }
        times = _ns(self.start), _ns(self.clock + 0.02)
        whole = detail(attributes, resource=self.resource)
        return [*self.spans, WireSpan(self.trace_id, self.root_id, None, agent, *times, whole)]


def _ns(seconds: float) -> int:
    return int(seconds * 1e9)


def _said(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _refund(turn: Turn, question: str, model: str, about: dict[str, Any]) -> list[WireSpan]:
    order = {"order": question.partition("Order ")[2][:5]}
    turn.ask(
        model,
        question,
        {"type": "tool_call", "name": "lookup_order", "arguments": order},
        is_cached=False,
    )
    tool = {"gen_ai.tool.name": "lookup_order", "gen_ai.tool.call.arguments": order}
    if turn.rng.random() < 0.06:
        turn.step("lookup_order", 3, tool, error="The order service timed out")
        answer = "I could not look up your order. Try again later."
    else:
        turn.step("lookup_order", 0.3, tool | {"gen_ai.tool.call.result": {"status": "delivered"}})
        answer = PROGRAMS[model](question)
    turn.ask(model, question, {"type": "text", "content": answer}, is_cached=True)
    skill = {
        "gen_ai.skill.name": "refunds",
        "gen_ai.skill.version": "1" if model == "basic-clerk" else "2",
    }
    return turn.end("refunds", question, answer, about | skill)


def _help(turn: Turn, question: str, about: dict[str, Any]) -> list[WireSpan]:
    found = [{"content": article} for article in look_up_help(question)]
    attributes = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": question}
    turn.step("search help centre", 0.15, attributes | {"gen_ai.retrieval.documents": found})
    answer = PROGRAMS["help-desk"](question)
    turn.ask(
        "help-desk",
        question,
        {"type": "text", "content": answer},
        is_cached=turn.rng.random() < 0.5,
    )
    return turn.end("help-desk", question, answer, about)


def month_of_chats(now: datetime) -> Iterator[WireSpan]:
    rng, requests = random.Random(3), shop.refund_requests(seed=2)
    ages = [DAYS * (1 - rng.random() ** 0.8) + 0.01 for _ in range(CHATS)]
    for number, age in enumerate(sorted(ages, reverse=True)):
        release, model = next(each for until, *each in RELEASES if age > until)
        environment = "staging" if rng.random() < 0.08 else "production"
        resource = {"service.version": release, "deployment.environment.name": environment}
        about = {
            "gen_ai.conversation.id": f"chat-{1000 + number}",
            "user.id": f"customer-{rng.randint(1, 160)}",
            "tag.tags": [rng.choice(("web", "web", "mobile"))],
            "metadata.plan": rng.choice(("guest", "guest", "member")),
        }
        turn = Turn(rng, (now - timedelta(days=age)).timestamp(), resource)
        if rng.random() < 0.45:
            yield from _refund(turn, next(requests).text, model, about)
        else:
            yield from _help(turn, shop.other_question(rng), about)
        if rng.random() < 0.3:
            turn = Turn(rng, turn.clock + rng.uniform(20, 90), resource)
            yield from _help(turn, shop.other_question(rng), about)
