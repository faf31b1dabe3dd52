"""Each provider kind's SDK client. Retries are off in all of them: `calls` retries in one place.

Every key and address is passed explicitly. Left out, an SDK would take it from the environment
and send one provider's key to another's address.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings

from apps.agents.models import ProviderKind
from apps.agents.price_list import vendor_of
from apps.agents.providers import Model, ProviderConfig

if TYPE_CHECKING:
    from pydantic_ai.models import Model as Client

NO_KEY = "not-set"
ClientMaker = Callable[[str], "Client"]


@cache
def client_for(model: Model) -> "Client":
    return _connect(model.provider)(model.name)


@cache
def _connect(provider: ProviderConfig) -> ClientMaker:
    makers: dict[str, Callable[[ProviderConfig], ClientMaker]] = {
        ProviderKind.ANTHROPIC: _anthropic,
        ProviderKind.GEMINI: _gemini,
        ProviderKind.BEDROCK: _bedrock,
    }
    return makers.get(provider.kind, _openai)(provider)


def _sdk_options(provider: ProviderConfig) -> dict[str, Any]:
    from apps.engine.transport import http_client

    return {
        "api_key": provider.secret or NO_KEY,
        "http_client": http_client(provider.base_url),
        "max_retries": 0,
    }


def _without_others_headers(sdk: Any, provider: ProviderConfig) -> Any:
    """These SDKs add headers from the environment, with no option to leave them out."""
    if not provider.from_environment or provider.kind == ProviderKind.AZURE:
        sdk._custom_headers, sdk.organization, sdk.project = {}, None, None
    return sdk


def _openai(provider: ProviderConfig) -> ClientMaker:
    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.providers.openai import OpenAIProvider

    from apps.engine.chat_completions import ChatModel
    from apps.engine.direct_openai import DirectOpenAI

    options, address = _sdk_options(provider), provider.base_url
    sdk: AsyncOpenAI
    if provider.kind != ProviderKind.AZURE:
        sdk = DirectOpenAI(base_url=address, **options)
    else:
        resource = address.rstrip("/").partition("/openai/")[0].removesuffix("/openai")
        if version := provider.api_version:
            sdk = AsyncAzureOpenAI(azure_endpoint=resource, api_version=version, **options)
        else:
            sdk = DirectOpenAI(base_url=f"{resource}/openai/v1", **options)
    connection = OpenAIProvider(openai_client=_without_others_headers(sdk, provider))
    return lambda name: ChatModel(name, connection, vendor_of(provider))


def _anthropic(provider: ProviderConfig) -> ClientMaker:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    sdk = AsyncAnthropic(base_url=provider.base_url, **_sdk_options(provider))
    connection = AnthropicProvider(anthropic_client=_without_others_headers(sdk, provider))
    return lambda name: AnthropicModel(name, provider=connection)


def _gemini(provider: ProviderConfig) -> ClientMaker:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    options = _sdk_options(provider)
    connection = GoogleProvider(
        api_key=options["api_key"],
        base_url=provider.base_url,
        http_client=options["http_client"],
        retry_options=HttpRetryOptions(attempts=1),
    )
    return lambda name: GoogleModel(name, provider=connection)


def _bedrock(provider: ProviderConfig) -> ClientMaker:
    import boto3
    from anyio.to_thread import current_default_thread_limiter
    from botocore import UNSIGNED
    from botocore.config import Config
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    from apps.engine.transport import CONNECT_SECONDS, READ_SECONDS

    # Each call takes a thread. Past the default of 40, the wait for one would pass for latency.
    current_default_thread_limiter().total_tokens = settings.WORKER_CONCURRENCY
    key_id, _, access_key = provider.secret.rpartition(":")
    is_api_key = bool(provider.secret) and not key_id
    signature = UNSIGNED if is_api_key else "v4"
    sdk = boto3.Session(key_id or None, access_key if key_id else None).client(
        "bedrock-runtime",
        region_name=provider.region,
        endpoint_url=provider.base_url or None,
        config=Config(
            signature_version=signature,
            retries={"total_max_attempts": 1},
            connect_timeout=CONNECT_SECONDS,
            read_timeout=READ_SECONDS,
            max_pool_connections=settings.WORKER_CONCURRENCY,
            ignore_configured_endpoint_urls=True,
        ),
    )

    def add_api_key(request: Any, **_: Any) -> None:
        request.headers["Authorization"] = f"Bearer {provider.secret}"

    if is_api_key:
        sdk.meta.events.register("before-send.bedrock-runtime", add_api_key)
    connection = BedrockProvider(bedrock_client=sdk)
    return lambda name: BedrockConverseModel(name, provider=connection)
