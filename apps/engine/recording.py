"""Every paid call becomes a span, under OpenTelemetry's GenAI names."""

import asyncio
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.utils import timezone

from apps.agents.price_list import vendor_of
from apps.agents.providers import Model
from apps.core.ids import new_id
from apps.core.messages import Message
from apps.engine.failures import CallError
from apps.engine.prompts import Prompt, traced
from apps.engine.spending.budgets import Payer
from apps.traces.models import Kind
from apps.traces.spans import Span, sum_known
from apps.traces.summaries import session_id_of

NO_TEXT = ("gen_ai.operation.name", "gen_ai.request.model")


@dataclass
class Recording:
    """The calls made for one purpose, such as one attempt's answer. It is stored as a session."""

    payer: Payer
    agent: str
    trace_id: UUID = field(default_factory=new_id)
    spans: list[Span] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    facets: list[str] = field(default_factory=list)
    root: Span | None = None

    @property
    def workspace_id(self) -> UUID:
        return self.payer.workspace_id

    @property
    def session_id(self) -> UUID | None:
        return session_id_of(self.workspace_id, self.trace_id) if self.spans else None

    @property
    def cost(self) -> Decimal | None:
        cost: Decimal | None = sum_known(span.cost for span in self.spans)
        return cost

    @property
    def unpriced_calls(self) -> int:
        paid = (span for span in self.spans if span.kind == Kind.MODEL or span.has_usage)
        return sum(span.cost is None and not span.error for span in paid)

    @property
    def has_replies(self) -> bool:
        return any(span.kind == Kind.MODEL and not span.error for span in self.spans)

    def start(self, name: str, kind: str, attributes: dict[str, Any]) -> Span:
        now = timezone.now()
        span = Span(
            trace_id=self.trace_id,
            span_id=random.getrandbits(63) or 1,
            parent_id=self.root.span_id if self.root else None,
            name=name[:200],
            kind=kind,
            started_at=now,
            ended_at=now,
            facts={"agent": self.agent[:200], **self.facts},
            facets=self.facets,
            detail={"attributes": attributes},
        )
        self.spans.append(span)
        return span

    def start_call(self, model: Model, prompt: Prompt) -> Span:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model.name,
            "gen_ai.input.messages": prompt.for_trace(),
        }
        span = self.start(f"chat {model.name}", Kind.MODEL, attributes)
        span.provider = vendor_of(model.provider)
        span.model = span.requested_model = model.name
        return span

    @contextmanager
    def step(self, name: str, kind: str, attributes: dict[str, Any]) -> Iterator[Span]:
        span = self.start(name, kind, attributes)
        try:
            yield span
        except CallError as error:
            span.error = error.message
            raise
        except asyncio.CancelledError:
            span.error = "Cancelled before it ended."
            raise
        finally:
            span.ended_at = timezone.now()

    @contextmanager
    def whole_request(self, messages: Sequence[Message]) -> Iterator[Span]:
        """The span that an agent's steps hang from. A caller may have opened it already."""
        if self.root:
            yield self.root
            return
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.input.messages": traced(messages),
        }
        with self.step(self.agent, Kind.AGENT, attributes) as self.root:
            yield self.root

    def forget_text(self) -> None:
        """For calls about real chats. Every member may read these spans, and erasure skips them."""
        for span in self.spans:
            said = span.detail["attributes"]
            span.detail = {"attributes": {name: said[name] for name in NO_TEXT if name in said}}

    def answered(self, text: str) -> None:
        assert self.root
        said = traced([{"role": "assistant", "content": text}])
        self.root.detail["attributes"]["gen_ai.output.messages"] = said
