from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from apps.agents.prices import PriceBook, Rates, Usage
from apps.traces.models import Kind

NO_USAGE = Usage()
MODEL_KINDS = frozenset({Kind.MODEL.value, Kind.EMBEDDING.value})
LARGEST_ID = 2**64 - 1

# What a span came with: `attributes`, and if it has them `events`, `links`, `resource` and so on.
Detail = dict[str, Any]


@dataclass(slots=True, eq=False)
class Span:
    """A call in the product's own terms, on its way into the store or read back from it."""

    trace_id: UUID
    span_id: int  # Signed, as PostgreSQL's integers are.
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
    cost: Decimal | None = None  # With no `rates`, it is what the sender reported.
    body_id: int = 0

    # These depend on the other spans of the turn: see `tree.mark_counted`.
    is_counted: bool = False
    is_model_call: bool = False
    is_unpriced: bool = False

    # Only on the way in.
    tier: str = ""  # Of service. A stored call has it in its `rates`.
    facts: dict[str, str] = field(default_factory=dict)
    facets: Iterable[str] = ()
    detail: Detail = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds()

    @property
    def hex_id(self) -> str:
        return hex_id(self.span_id)

    @property
    def has_usage(self) -> bool:
        return bool(self.usage.input or self.usage.output or self.cost)

    def price(self, prices: PriceBook) -> None:
        """A cost that the sender reported stands, since it is what the invoice will say."""
        if (self.cost and not self.rates) or self.usage.input is None:
            return
        if self.rates:
            self.tier, self.rates, self.cost = self.rates.tier, None, None
        names = [name for name in (self.model, self.requested_model) if name]
        if rates := prices.rates(
            self.provider, names, self.started_at, self.usage.input, self.tier
        ):
            self.rates, self.cost = rates, rates.cost(self.usage)


def hex_id(span_id: int) -> str:
    return f"{span_id & LARGEST_ID:016x}"


def sum_known(values: Iterable[Any]) -> Any:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def span_id_of(hex_digits: str) -> int:
    return int.from_bytes(int(hex_digits, 16).to_bytes(8), signed=True)
