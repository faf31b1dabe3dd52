from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from apps.agents.prices import Rates, Usage, list_rates

NO_USAGE = Usage()


@dataclass(slots=True)
class Span:
    """A call on its way into the store, in the product's own terms."""

    trace_id: UUID
    span_id: int
    name: str
    kind: str
    started_at: datetime
    ended_at: datetime
    parent_id: int | None = None
    error: str = ""
    provider: str = ""
    model: str = ""
    requested_model: str = ""
    usage: Usage = NO_USAGE
    rates: Rates | None = None
    cost: Decimal | None = None
    agent: str = ""
    input_text: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)

    def price(self) -> None:
        for model in (self.model, self.requested_model):
            self.rates = list_rates(
                self.provider, model, at=self.started_at, input_tokens=self.usage.input or 0
            )
            if self.rates:
                self.cost = self.rates.cost(self.usage)
                return
