"""What a model call costs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self
from uuid import UUID

from apps.agents.models import Price
from apps.agents.price_list import look_up

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, TieredPrices

MILLION = Decimal(1_000_000)
# Service tiers that may have prices of their own, with the price list's terms for each.
TIERS = {
    **{tier: {"service_tier": tier} for tier in ("flex", "priority", "ultrafast")},
    "fast": {"service_tier": "fast", "speed": "fast"},
    "batch": {"processing": "batch"},
}
TIER_IN_JSON = re.compile(r'"service(?:_t|T)ier":\s*"(\w+)"')


class Usage(NamedTuple):
    """Token counts. Input includes both cache counts, and output includes reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def uncached_input(self) -> int:
        return (self.input or 0) - self.cache_read - self.cache_write


class Rates(NamedTuple):
    """US dollars for a million tokens of each kind, and for the request itself."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    request: Decimal = Decimal(0)
    tier: str = ""  # The call's, kept for when it is repriced.

    def cost(self, usage: Usage) -> Decimal | None:
        if usage.input is None or (usage.output is None and self.output):
            return None
        tokens = (
            usage.uncached_input * self.input
            + usage.cache_read * self.cache_read
            + usage.cache_write * self.cache_write
            + (usage.output or 0) * self.output
        )
        return tokens / MILLION + self.request

    def as_text(self) -> str:
        return _rates_as_text(self)

    @staticmethod
    @lru_cache(maxsize=1024)
    def from_text(text: str) -> "Rates | None":
        if not text:
            return None
        words = text.split()
        return Rates._make([*map(Decimal, words[:5]), "".join(words[5:])])


@lru_cache(maxsize=1024)
def _rates_as_text(rates: Rates) -> str:
    return " ".join([*(f"{rate.normalize():f}" for rate in rates[:5]), rates.tier]).rstrip()


def tier_named(said: object) -> str:
    """From a tier's name, or JSON that has one. The standard tier is the empty text."""
    if not isinstance(said, str):
        return ""
    name = found[1] if (found := TIER_IN_JSON.search(said)) else said
    return name if name in TIERS else ""


@dataclass(frozen=True)
class PriceBook:
    """An organization's own prices, in front of the published ones."""

    own: Mapping[str, Rates]

    @classmethod
    def of(cls, organization_id: UUID) -> Self:
        own = {}
        for price in Price.objects.filter(organization_id=organization_id):
            full = price.input.normalize()
            read, write = (
                full if each is None else each.normalize()
                for each in (price.cache_read, price.cache_write)
            )
            own[price.model] = Rates(full, price.output.normalize(), read, write)
        return cls(own)

    def rates(
        self,
        vendor: str,
        models: Sequence[str],
        at: datetime,
        input_tokens: int = 0,
        tier: str = "",
    ) -> Rates | None:
        """Of the first of a call's model names that has any. Some cost more for a long input."""
        found = [look_up(vendor, model) for model in models]
        for name in (name for names, _ in found for name in names if name in self.own):
            return self.own[name]._replace(tier=tier) if tier else self.own[name]
        entry = next((entry for _, entry in found if entry), None)
        if entry is None:
            return None
        prices = entry.get_prices(at, TIERS.get(tier))
        # A tier's prices are a passing copy, but each price in it is the list's own.
        key = (tier, *vars(prices), *map(id, vars(prices).values())) if tier else id(prices)
        if key not in _rates:
            _rates[key] = _by_length(prices, tier)
        return next((rates for start, rates in _rates[key] if input_tokens > start), None)


# By the identity of the listed prices, which live as long as the process.
_rates: dict[object, list[tuple[int, Rates]]] = {}


def _by_length(prices: "ModelPrice", tier: str) -> list[tuple[int, Rates]]:
    """The rates for inputs over each length, longest first."""
    listed = {name: price for name, price in vars(prices).items() if price is not None}
    if listed and not listed.keys() & {"input_mtok", "output_mtok", "requests_kcount"}:
        return []  # Charged by the second or the page, which token counts cannot tell.

    def over(start: int) -> Rates:
        rate = {name: _for_length(price, start + 1) for name, price in listed.items()}
        full, free = rate.get("input_mtok", Decimal(0)), Decimal(0)
        return Rates(
            input=full,
            output=rate.get("output_mtok", free),
            cache_read=rate.get("cache_read_mtok", full),
            cache_write=rate.get("cache_write_mtok", full),
            request=rate.get("requests_kcount", free) / 1000,
            tier=tier,
        )

    starts = {step.start for price in listed.values() for step in getattr(price, "tiers", ())}
    return [(start, over(start)) for start in sorted({-1, *starts}, reverse=True)]


def _for_length(price: "Decimal | TieredPrices", input_tokens: int) -> Decimal:
    if isinstance(price, Decimal):
        return price
    reached = [step.price for step in price.tiers if input_tokens > step.start]
    return reached[-1] if reached else price.base
