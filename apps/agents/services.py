import re
from decimal import Decimal
from importlib.util import find_spec

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.agents.models import Price, Provider, ProviderKind
from apps.agents.providers import SAMPLE_PROVIDER, VENDOR_ADDRESSES
from apps.core.secrets import encrypt

AUDITED = ("name", "kind", "base_url", "region", "api_version", "max_concurrency")
AZURE_ADDRESS = re.compile(
    r"https://[a-z0-9-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com(/.*)?"
)


@transaction.atomic
def save_provider(*, actor: Actor, provider: Provider, secret: str) -> None:
    """Saves an edited or new provider. A blank `secret` keeps the stored one."""
    provider.organization = actor.organization
    before = Provider.objects.filter(id=provider.id).first()
    moved = before is None or _destination(before) != _destination(provider)
    if secret:
        provider.encrypted_secret = encrypt(secret)
    problems = _missing_settings(provider)
    if not (secret.isascii() and secret.isprintable()):
        problems["secret"] = "A key has only plain letters, digits and punctuation."
    if moved and provider.encrypted_secret and not secret:
        problems["secret"] = "A key goes only to the address it was saved with. Enter it again."
    if moved and not (actor.user.is_deployment_admin or _is_vendor_address(provider)):
        problems["base_url"] = "Only the deployment's administrator can add this address."
    namesakes = actor.organization.providers.filter(name=provider.name).exclude(id=provider.id)
    if provider.name == SAMPLE_PROVIDER or namesakes.exists():
        problems["name"] = "Another provider has this name."
    if problems:
        raise ValidationError(dict(problems))
    provider.full_clean()
    provider.save()
    was = audit.fields_of(before, AUDITED) if before else None
    now = audit.fields_of(provider, AUDITED)
    if secret:
        now["key"] = "replaced" if before else "set"
    action = "provider.changed" if before else "provider.added"
    audit.record(actor, action, provider.name, before=was, after=now)


@transaction.atomic
def delete_provider(*, actor: Actor, provider: Provider) -> None:
    audit.record(
        actor, "provider.deleted", provider.name, before=audit.fields_of(provider, AUDITED)
    )
    provider.delete()


@transaction.atomic
def set_price(*, actor: Actor, model: str, **rates: Decimal | None) -> None:
    prices, model = actor.organization.prices, model.strip().lower()
    before = prices.filter(model=model).values(*rates).first()
    prices.update_or_create(model=model, defaults=rates)
    audit.record(actor, "price.set", model, before=before, after=rates)


@transaction.atomic
def delete_price(*, actor: Actor, price: Price) -> None:
    before = audit.fields_of(price, ("input", "output", "cache_read", "cache_write"))
    audit.record(actor, "price.deleted", price.model, before=before)
    price.delete()


def _destination(provider: Provider) -> tuple[str, str]:
    return provider.kind, provider.base_url.rstrip("/")


def _is_vendor_address(provider: Provider) -> bool:
    kind, address = _destination(provider)
    return address in ("", VENDOR_ADDRESSES.get(kind)) or bool(AZURE_ADDRESS.fullmatch(address))


def _missing_settings(provider: Provider) -> dict[str, str]:
    problems = {}
    if provider.kind in (ProviderKind.AZURE, ProviderKind.COMPATIBLE) and not provider.base_url:
        problems["base_url"] = "This kind of provider needs an address."
    if provider.kind != ProviderKind.COMPATIBLE and not provider.encrypted_secret:
        problems["secret"] = "This kind of provider needs a key."
    if provider.kind == ProviderKind.BEDROCK:
        if not provider.region:
            problems["region"] = "Bedrock needs a region, such as us-east-1."
        if not find_spec("boto3"):
            problems["kind"] = "Bedrock needs the optional extra: install evals-site[bedrock]."
    return problems
