"""Every paid call becomes a span, under OpenTelemetry's GenAI names."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from uuid import UUID

from django.utils import timezone

from apps.agents.prices import PriceBook, vendor_of
from apps.agents.providers import Model
from apps.core.ids import new_id
from apps.core.messages import Message
from apps.traces.models import Kind
from apps.traces.spans import Span, sum_known
from apps.traces.summaries import session_id_of


@dataclass
class Recording:
    """The calls made for one purpose, such as one attempt's answer. It is stored as a session."""

    workspace_id: UUID
    agent: str
    prices: PriceBook
    trace_id: UUID = field(default_factory=new_id)
    spans: list[Span] = field(default_factory=list)

    @property
    def session_id(self) -> UUID | None:
        return session_id_of(self.workspace_id, self.trace_id) if self.spans else None

    @property
    def cost(self) -> Decimal | None:
        cost: Decimal | None = sum_known(span.cost for span in self.spans)
        return cost

    @property
    def unpriced_calls(self) -> int:
        return sum(span.cost is None and not span.error for span in self.spans)

    def start_call(self, model: Model, messages: Sequence[Message]) -> Span:
        now = timezone.now()
        span = Span(
            trace_id=self.trace_id,
            span_id=random.getrandbits(63) or 1,
            name=f"chat {model.name}",
            kind=Kind.MODEL,
            started_at=now,
            ended_at=now,
            provider=vendor_of(model.provider),
            model=model.name,
            requested_model=model.name,
            facts={"agent": self.agent[:200]},
            detail={
                "attributes": {
                    "gen_ai.operation.name": "chat",
                    "gen_ai.request.model": model.name,
                    "gen_ai.input.messages": [
                        {
                            "role": each["role"],
                            "parts": [{"type": "text", "content": each["content"]}],
                        }
                        for each in messages
                    ],
                }
            },
        )
        self.spans.append(span)
        return span
