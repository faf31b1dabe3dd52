"""The providers that an organization can use: its own, the environment's and the samples."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.crypto import salted_hmac

from apps.accounts.models import Organization
from apps.agents.models import Provider, ProviderKind
from apps.core.secrets import SHORTEST_SECRET, UnreadableSecretError, decrypt

SAMPLE_PROVIDER = "sample"
VENDOR_ADDRESSES: dict[str, str] = {
    ProviderKind.OPENAI: "https://api.openai.com/v1",
    ProviderKind.ANTHROPIC: "https://api.anthropic.com",
    ProviderKind.GEMINI: "https://generativelanguage.googleapis.com",
}
# The key's and the address's variables, as each vendor's own SDK names them.
VARIABLES: dict[str, tuple[str, str]] = {
    ProviderKind.OPENAI: ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    ProviderKind.ANTHROPIC: ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    ProviderKind.GEMINI: ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ProviderKind.AZURE: ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"),
    ProviderKind.BEDROCK: ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
}


@dataclass(frozen=True)
class ProviderConfig:
    name: str
    kind: str
    base_url: str
    secret: str = field(repr=False)
    region: str = ""
    api_version: str = ""
    max_concurrency: int | None = None
    stored_id: UUID | None = None
    problem: str = ""

    @property
    def secrets(self) -> list[str]:
        """What must be kept out of stored text."""
        spellings = dict.fromkeys((self.secret, self.secret.rpartition(":")[2]))
        return [each for each in spellings if len(each) >= SHORTEST_SECRET]

    def without_secret(self, text: str) -> str:
        """Some servers quote the key that they were sent."""
        for secret in self.secrets:
            text = text.replace(secret, "[key]")
        return text

    @property
    def from_environment(self) -> bool:
        return self.stored_id is None and self.name != SAMPLE_PROVIDER

    @property
    def kind_label(self) -> str:
        return ProviderKind(self.kind).label

    @property
    def shown_address(self) -> str:
        """An address from the environment may carry a password or a token."""
        parts = urlsplit(self.base_url)
        return (
            parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl() or self.region
        )


@dataclass(frozen=True)
class Model:
    """A model on a provider that is set up."""

    provider: ProviderConfig
    name: str

    def __str__(self) -> str:
        return f"{self.provider.name}:{self.name}"


def sample_models_key() -> str:
    return salted_hmac("sample models", "", algorithm="sha256").hexdigest()


def providers_of(organization: Organization) -> dict[str, ProviderConfig]:
    """By name. One added in Settings takes the place of the environment's of that name."""
    found = list(_from_environment()) if organization.uses_environment_providers else []
    found += map(_from_settings, organization.providers.order_by("name"))
    if url := settings.SAMPLE_MODELS_URL:
        found.append(
            ProviderConfig(SAMPLE_PROVIDER, ProviderKind.COMPATIBLE, url, sample_models_key())
        )
    return {provider.name: provider for provider in found}


def find_model(providers: Mapping[str, ProviderConfig], full_name: str) -> Model:
    prefix, _, name = full_name.partition(":")
    if not name.strip():
        raise ValidationError(
            f"Name the model “{full_name}” as provider:model, such as openai:gpt-4o-mini."
        )
    if prefix not in providers:
        variable = f", or set {VARIABLES[prefix][0]} on the server" if prefix in VARIABLES else ""
        known = f" Set up now: {', '.join(providers)}." if providers else ""
        raise ValidationError(
            f"“{full_name}” needs a provider named “{prefix}”. "
            f"Add it under Settings, Providers{variable}.{known}"
        )
    if providers[prefix].problem:
        raise ValidationError(f"Provider “{prefix}”: {providers[prefix].problem}")
    return Model(providers[prefix], name)


def _from_environment() -> Iterator[ProviderConfig]:
    for kind, variables in VARIABLES.items():
        secret, address = (os.environ.get(name, "").strip() for name in variables)
        region = api_version = ""
        usable = secret or address
        if kind == ProviderKind.AZURE:
            api_version = os.environ.get("OPENAI_API_VERSION", "")
            usable = secret and address
        elif kind == ProviderKind.BEDROCK:
            # With no key, the SDK uses the machine's own AWS credentials.
            usable = region = os.environ.get("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION", "")
        if usable:
            address = address or VENDOR_ADDRESSES.get(kind, "")
            yield ProviderConfig(str(kind), kind, address, secret, region, api_version)


def _from_settings(provider: Provider) -> ProviderConfig:
    secret = problem = ""
    try:
        secret = decrypt(provider.encrypted_secret)
    except UnreadableSecretError:
        problem = "Its key was saved under another EVALS_SECRET_KEY. Enter it again in Settings."
    return ProviderConfig(
        name=provider.name,
        kind=provider.kind,
        base_url=provider.base_url or VENDOR_ADDRESSES.get(provider.kind, ""),
        secret=secret,
        region=provider.region,
        api_version=provider.api_version,
        max_concurrency=provider.max_concurrency,
        stored_id=provider.id,
        problem=problem,
    )
