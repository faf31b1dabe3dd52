"""Finding a vendor and its models on the published price list, which loads on first use."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from apps.agents.models import ProviderKind
from apps.agents.providers import ProviderConfig

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

VENDOR_IDS: dict[str, str] = {ProviderKind.GEMINI: "google", ProviderKind.BEDROCK: "aws"}
VENDOR_SPELLINGS = {
    **dict.fromkeys(("gcp", "vertex", "gemini"), "google"),
    **dict.fromkeys(("amazon", "bedrock"), "aws"),
    **dict.fromkeys(("az.", "azure"), "azure"),
    **dict.fromkeys(("x_ai", "xai"), "x-ai"),
    "mistral": "mistral",
    "llama.cpp": "llamacpp",
}
# Names that the list finds only when it is told the provider.
MAKERS_BY_NAME = {
    "openai": r"text-embedding-(3|ada)|chatgpt-",
    "google": r"text-embedding-00",
    "aws": r"((us|eu|apac|global)\.)?(anthropic|amazon|meta|mistral|cohere|deepseek)\.",
}
SELF_HOSTED = re.compile(
    r"ollama|vllm|sglang|lm.?studio|llama.?cpp|self.?hosted|(?<![a-z])local(ai)?(?![a-z])"
)
DATE_ENDING = re.compile(r"[-@_](20\d\d-?\d\d-?\d\d)\Z")


@lru_cache(maxsize=256)
def vendor_of(provider: ProviderConfig) -> str:
    """Whose price list applies to a provider's calls."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, provider.base_url).id
    if provider.kind == ProviderKind.COMPATIBLE or SELF_HOSTED.search(provider.name):
        return provider.name
    return VENDOR_IDS.get(provider.kind, str(provider.kind))


@lru_cache(maxsize=256)
def vendor_named(name: str) -> str:
    """The same, from what a span calls its provider, such as `gcp.vertex_ai` or `openai.chat`."""
    name = name.lower()
    for start, vendor in VENDOR_SPELLINGS.items():
        if name.startswith(start):
            return vendor
    return name.partition(".")[0]


@lru_cache(maxsize=4096)
def look_up(vendor: str, model: str) -> tuple[list[str], "ModelInfo | None"]:
    """The names that an admin may have priced a model under, and its entry in the list."""
    full = model.strip().lower()
    names = [full, full.rpartition("/")[2]]
    undated = [DATE_ENDING.sub("", name) for name in names]
    entry, base = (_entry(vendor, each) for each in (names, undated))
    has_own_price = entry is not None and base is not None and entry.prices != base.prices
    return names if has_own_price else names + undated, entry or base


def _entry(vendor: str, names: list[str]) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # A gateway or an unnamed host charges, as far as anyone can tell, the maker's price.
    likely = [maker for maker, pattern in MAKERS_BY_NAME.items() if re.match(pattern, names[-1])]
    for vendor_id in () if SELF_HOSTED.search(vendor) else (vendor or None, None, *likely):
        for name in names:
            with suppress(LookupError):
                return get_snapshot().find_provider_model(name, None, vendor_id, None)[1]
    return None


def listed_models(vendor: str) -> list[str]:
    """Those on its price list that write text."""
    from genai_prices.data_snapshot import get_snapshot

    listed = (each for p in get_snapshot().providers if p.id == vendor for each in p.models)
    return [each.id for each in listed if not each.deprecated and "embed" not in each.id]
