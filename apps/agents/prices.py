"""What a model call costs."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self
from uuid import UUID

from apps.agents.models import Price, ProviderKind
from apps.agents.providers import ProviderConfig

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

MILLION = Decimal(1_000_000)
CATALOGUE_IDS: dict[str, str] = {ProviderKind.GEMINI: "google", ProviderKind.BEDROCK: "aws"}
VENDOR_SPELLINGS = {
    **dict.fromkeys(("gcp", "vertex", "gemini"), "google"),
    **dict.fromkeys(("amazon", "bedrock"), "aws"),
    **dict.fromkeys(("az.", "azure"), "azure"),
    **dict.fromkeys(("x_ai", "xai"), "x-ai"),
    "mistral": "mistral",
    "llama.cpp": "llamacpp",
}
# Names that the catalogue finds only when it is told the provider.
MAKERS_BY_NAME = {
    "openai": r"text-embedding-(3|ada)|chatgpt-",
    "google": r"text-embedding-00",
    "aws": r"((us|eu|apac|global)\.)?(anthropic|amazon|meta|mistral|cohere|deepseek)\.",
}
SELF_HOSTED = re.compile(
    r"ollama|vllm|sglang|lm.?studio|llama.?cpp|self.?hosted|(?<![a-z])local(ai)?(?![a-z])"
)
# Service tiers that may have prices of their own, with the catalogue's terms for each.
TIERS = {
    **{tier: {"service_tier": tier} for tier in ("flex", "priority", "ultrafast")},
    "fast": {"service_tier": "fast", "speed": "fast"},
    "batch": {"processing": "batch"},
}
TIER_IN_JSON = re.compile(r'"service(?:_t|T)ier":\s*"(\w+)"')
DATE_ENDING = re.compile(r"[-@_](20\d\d-?\d\d-?\d\d)\Z")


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


@lru_cache(maxsize=256)
def vendor_of(provider: ProviderConfig) -> str:
    """Whose price list applies to a provider's calls."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, provider.base_url).id
    if provider.kind == ProviderKind.COMPATIBLE or SELF_HOSTED.search(provider.name):
        return provider.name
    return CATALOGUE_IDS.get(provider.kind, str(provider.kind))


@lru_cache(maxsize=256)
def vendor_named(name: str) -> str:
    """The same, from what a span calls its provider, such as `gcp.vertex_ai` or `openai.chat`."""
    name = name.lower()
    for start, vendor in VENDOR_SPELLINGS.items():
        if name.startswith(start):
            return vendor
    return name.partition(".")[0]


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
        found = [_lookup(vendor, model) for model in models]
        for name in (name for names, _ in found for name in names if name in self.own):
            return self.own[name]._replace(tier=tier) if tier else self.own[name]
        entry = next((entry for _, entry in found if entry), None)
        if entry is None:
            return None
        prices = entry.get_prices(at, TIERS.get(tier))
        # A tier's prices are a passing copy, but each price in it is the catalogue's own.
        key = (tier, *vars(prices), *map(id, vars(prices).values())) if tier else id(prices)
        if key not in _rates:
            _rates[key] = _by_length(prices, tier)
        return next((rates for start, rates in _rates[key] if input_tokens > start), None)


# By the identity of the catalogue's prices, which live as long as the process.
_rates: dict[object, list[tuple[int, Rates]]] = {}


@lru_cache(maxsize=4096)
def _lookup(vendor: str, model: str) -> tuple[list[str], "ModelInfo | None"]:
    """The names that an admin may have priced a model under, and its entry in the catalogue."""
    full = model.strip().lower()
    names = [full, full.rpartition("/")[2]]
    undated = [DATE_ENDING.sub("", name) for name in names]
    entry, base = (_catalogue_entry(vendor, each) for each in (names, undated))
    has_own_price = entry is not None and base is not None and entry.prices != base.prices
    return names if has_own_price else names + undated, entry or base


def _catalogue_entry(vendor: str, names: list[str]) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # A gateway or an unnamed host charges, as far as anyone can tell, the maker's price.
    likely = [maker for maker, pattern in MAKERS_BY_NAME.items() if re.match(pattern, names[-1])]
    for vendor_id in () if SELF_HOSTED.search(vendor) else (vendor or None, None, *likely):
        for name in names:
            with suppress(LookupError):
                return get_snapshot().find_provider_model(name, None, vendor_id, None)[1]
    return None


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


def listed_models(vendor: str) -> list[str]:
    """Those on its price list that write text."""
    from genai_prices.data_snapshot import get_snapshot

    listed = (each for p in get_snapshot().providers if p.id == vendor for each in p.models)
    return [each.id for each in listed if not each.deprecated and "embed" not in each.id]
