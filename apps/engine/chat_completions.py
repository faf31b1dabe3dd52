"""Chat Completions as other hosts than OpenAI speak it. Importing this loads the SDK."""

from typing import Any

from openai.types.chat import ChatCompletion
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage

from apps.agents.price_list import SELF_HOSTED
from apps.traces.conventions.usage import sum_costs

# These ignore or refuse `max_completion_tokens`, which OpenAI's reasoning models insist on.
TAKE_MAX_TOKENS = ("deepseek", "mistral", "openrouter", "zai", "zhipuai")


class ChatModel(OpenAIChatModel):
    def __init__(self, name: str, connection: OpenAIProvider, vendor: str) -> None:
        is_mistral_on_azure = vendor == "azure" and "stral" in name.lower()
        is_older = vendor in TAKE_MAX_TOKENS or is_mistral_on_azure or SELF_HOSTED.search(vendor)
        profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=not is_older)
        super().__init__(name, provider=connection, profile=profile)
        self.vendor = vendor

    def _process_provider_details(self, response: ChatCompletion) -> dict[str, Any]:
        """Keeps what the library drops."""
        details = super()._process_provider_details(response) or {}
        details["error"] = (response.choices[0].model_extra or {}).get("error")
        if usage := response.usage:
            details["total_tokens"] = usage.total_tokens
            if self.vendor == "openrouter":
                details["cost"] = sum_costs(_charges(usage.model_extra or {}))
        return details

    def _map_usage(self, response: ChatCompletion) -> RequestUsage:
        """The library's reading, which knows each host's own fields, is slow for the plain ones."""
        if (usage := response.usage) and not usage.model_extra:
            given, output = usage.prompt_tokens_details, usage.completion_tokens_details
            counts: dict[str, Any] = {
                "input_tokens": usage.prompt_tokens,
                "output_tokens": usage.completion_tokens,
                "cache_read_tokens": (given and given.cached_tokens) or 0,
                "cache_write_tokens": (given and given.cache_write_tokens) or 0,
                "output_reasoning_tokens": (output and output.reasoning_tokens) or 0,
            }
            if min(counts.values()) >= 0 and not (given and given.model_extra):
                return RequestUsage(**counts)
        return super()._map_usage(response)


def _charges(usage: dict[str, Any]) -> list[Any]:
    """With a key of the user's own, OpenRouter's `cost` is only its fee."""
    match usage:
        case {"is_byok": True, "cost": fee, "cost_details": {"upstream_inference_cost": upstream}}:
            return [fee, upstream]
        case {"is_byok": True}:
            return []
    return [usage.get("cost")]
