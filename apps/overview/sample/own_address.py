"""The sample's agents that call this very server, wherever it listens."""

import json
import re
from typing import Any

from django.conf import settings

from apps.agents.models import Agent
from apps.agents.providers import sample_models_key
from apps.agents.specs import Setup
from apps.core.secrets import encrypt

ANY_SERVERS = re.compile(r"https?://[^/]+/samples/v1(?P<rest>/mcp|/chat/completions)")


def with_key(setup: Setup) -> dict[str, Any]:
    """An agent's fields, for a setup that has no address but this server's."""
    headers = encrypt(json.dumps({"Authorization": f"Bearer {sample_models_key()}"}))
    return {
        "setup": setup.model_dump(mode="json"),
        "encrypted_headers": dict.fromkeys(setup.addresses, headers),
    }


def follow() -> None:
    """The server may have been started on another port."""
    if not settings.SAMPLE_MODELS_URL:
        return
    for agent in Agent.objects.filter(workspace__is_sample=True):
        setup = Setup.model_validate(agent.setup)
        if len(setup.addresses) == 1 and (old := ANY_SERVERS.fullmatch(setup.addresses[0])):
            url = settings.SAMPLE_MODELS_URL + old["rest"]
            if url != old[0]:
                Agent.objects.filter(id=agent.id).update(**with_key(_moved(setup, url)))


def _moved(setup: Setup, url: str) -> Setup:
    if setup.endpoint:
        endpoint = setup.endpoint.model_copy(update={"url": url})
        return setup.model_copy(update={"endpoint": endpoint})
    return setup.model_copy(update={"mcp_servers": (url,)})
