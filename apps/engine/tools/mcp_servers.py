"""The tools of MCP servers, over streamable HTTP. Each attempt has a session of its own."""

import base64
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from apps.core.text import as_text
from apps.engine.connections import Connection
from apps.engine.failures import Cause, deepest_message
from apps.engine.prompts import Image, Result
from apps.engine.tools.loop import Tool

if TYPE_CHECKING:
    from mcp.client.client import Client

MOST_TOOLS = 500


@asynccontextmanager
async def tools_of(
    servers: Sequence[Connection], taken: Collection[str]
) -> AsyncIterator[list[Tool]]:
    if not servers:
        yield []
        return
    from mcp.client.client import Client
    from mcp.client.streamable_http import streamable_http_client

    names, tools = set(taken), []
    current = servers[0]
    failure: Exception | None = None
    try:
        async with AsyncExitStack() as sessions:
            for current in servers:
                transport = streamable_http_client(current.url, http_client=current.client)
                client = await sessions.enter_async_context(Client(transport))
                for found in await _listed(client):
                    run = partial(_call, client, current, found.name)
                    name = _free_name(found.name, names)
                    tools.append(Tool(name, found.description or "", found.input_schema, run))
            try:
                yield tools
            except Exception as error:
                failure = error  # Raised in here, the SDK's task groups would wrap it.
    except Exception as error:
        problem = f"The MCP server at {current.url} failed: {deepest_message(error)}"
        failure = failure or current.error(Cause.OUTAGE, problem)
    if failure:
        raise failure


async def _listed(client: "Client") -> list[Any]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and page.tools and len(tools) <= MOST_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    if len(tools) > MOST_TOOLS:
        raise ValueError(f"It offers over {MOST_TOOLS} tools.")
    return tools


def _free_name(wanted: str, taken: set[str]) -> str:
    """Providers allow fewer characters in a name than MCP does, and no two alike."""
    name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:64]
    number = 1
    while name in taken:
        number += 1
        name = f"{stem[:60]}_{number}"
    taken.add(name)
    return name


async def _call(
    client: "Client", server: Connection, name: str, arguments: dict[str, Any]
) -> Result:
    try:
        reply = await client.call_tool(name, arguments)
    except Exception as error:  # The server's refusal, or a reply that the SDK cannot read.
        return Result(server.without_secrets(deepest_message(error)), failed=True)
    texts, images = [], []
    for part in reply.content:
        if part.type == "image":
            images.append(Image(name, part.mime_type, base64.b64decode(part.data)))
        elif part.type == "text":
            texts.append(part.text)
        elif part.type == "resource":
            texts.append(getattr(part.resource, "text", str(part.resource.uri)))
        elif part.type == "resource_link":
            texts.append(str(part.uri))
    text = "\n".join(texts) or as_text(reply.structured_content or "")
    return Result(server.without_secrets(text), images, bool(reply.is_error))
