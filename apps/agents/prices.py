"""What a model call costs."""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from apps.agents.models import ProviderKind
from apps.agents.providers import ProviderConfig

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

MILLION = Decimal(1_000_000)
CATALOGUE_IDS: dict[str, str] = {ProviderKind.GEMINI: "google", ProviderKind.BEDROCK: "aws"}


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


@lru_cache(maxsize=256)
def vendor_of(provider: ProviderConfig) -> str:
    """Whose price list applies to a provider's calls."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, provider.base_url).id
    if provider.kind == ProviderKind.COMPATIBLE:
        return provider.name
    return CATALOGUE_IDS.get(provider.kind, str(provider.kind))


@lru_cache(maxsize=4096)
def _catalogue_entry(vendor: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # A gateway or an unnamed host charges, as far as anyone can tell, the maker's price.
    for vendor_id in (vendor or None, None):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, vendor_id, None)[1]
    return None


def list_rates(vendor: str, model: str, *, at: datetime, input_tokens: int = 0) -> Rates | None:
    """The published rates at that time. Some models charge more for a long input."""
    entry = _catalogue_entry(vendor, model)
    if entry is None:
        return None
    prices = entry.get_prices(at)
    listed = {name for name, price in vars(prices).items() if price is not None}
    if listed and not listed & {"input_mtok", "output_mtok", "requests_kcount"}:
        return None  # Charged by the second or the page, which token counts cannot tell.

    def rate(name: str, otherwise: Decimal = Decimal(0)) -> Decimal:
        return _for_length(getattr(prices, name), input_tokens) if name in listed else otherwise

    full = rate("input_mtok")
    return Rates(
        input=full,
        output=rate("output_mtok"),
        cache_read=rate("cache_read_mtok", full),
        cache_write=rate("cache_write_mtok", full),
        request=rate("requests_kcount") / 1000,
    )


def _for_length(price: "Decimal | TieredPrices", input_tokens: int) -> Decimal:
    if isinstance(price, Decimal):
        return price
    reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return reached[-1] if reached else price.base
