"""The tools of MCP servers, over streamable HTTP. Each attempt has a session of its own."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from apps.core.text import as_text
from apps.engine.connections import Connection, is_wrong_setup
from apps.engine.failures import CallError, Cause, deepest_message
from apps.engine.prompts import Result
from apps.engine.tools.documents import read_image
from apps.engine.tools.loop import Tool

if TYPE_CHECKING:
    from mcp.client.client import Client

MOST_TOOLS = 500
OPENING_SECONDS, CLOSING_SECONDS = 60, 5
# Providers refuse these at the top of a schema. The server still checks the arguments.
COMBINERS = ("oneOf", "anyOf", "allOf")


@asynccontextmanager
async def tools_of(
    servers: Sequence[Connection], taken: Collection[str]
) -> AsyncIterator[list[Tool]]:
    if not servers:
        yield []
        return
    names, tools, current = set(taken), [], servers[0]
    failure: Exception | None = None
    is_done = False
    try:
        async with asyncio.timeout(OPENING_SECONDS) as deadline, AsyncExitStack() as sessions:
            for current in servers:
                tools += await _open(current, sessions, names)
            deadline.reschedule(None)
            try:
                yield tools
                is_done = True
            except Exception as error:
                failure = error  # Raised in here, the SDK's task groups would wrap it.
            finally:
                deadline.reschedule(asyncio.get_running_loop().time() + CLOSING_SECONDS)
    except Exception as error:
        if not (is_done or failure):  # A session that closes badly costs no answer.
            failure = await _explain(current, error)
    if failure:
        raise failure


async def _open(server: Connection, sessions: AsyncExitStack, names: set[str]) -> list[Tool]:
    from mcp.client.client import Client
    from mcp.client.streamable_http import streamable_http_client

    transport = streamable_http_client(server.url, http_client=server.client)
    client = await sessions.enter_async_context(Client(transport))
    return [
        Tool(
            _free_name(found.name, names),
            server.without_secrets(found.description or ""),
            {key: each for key, each in found.input_schema.items() if key not in COMBINERS},
            partial(_call, client, server, found.name),
        )
        for found in await _listed(client)
    ]


async def _explain(server: Connection, error: Exception) -> CallError:
    """The SDK hides the status, which tells a wrong key or address from an outage."""
    ping = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
    with suppress(Exception):
        async with (
            asyncio.timeout(CLOSING_SECONDS),
            server.client.stream("POST", server.url, json=ping) as reply,
        ):
            if is_wrong_setup(reply.status_code):
                said = (await anext(reply.aiter_bytes(), b"")).decode(errors="replace")
                problem = f"The MCP server at {server.url} answered {reply.status_code}: {said}"
                return server.error(Cause.SETUP, problem)
    problem = f"The MCP server at {server.url} failed: {deepest_message(error)}"
    return server.error(Cause.OUTAGE, problem)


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
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)
    name = stem = (stem if stem[:1].isalpha() else f"tool_{stem}")[:64]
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
        parts = [_read_part(name, part) for part in reply.content]
    except Exception as error:  # The server's refusal, or a reply that cannot be read.
        return Result(server.without_secrets(deepest_message(error)), failed=True)
    text = "\n".join(part.text for part in parts) or as_text(reply.structured_content or "")
    images = [image for part in parts for image in part.images]
    return Result(server.without_secrets(text), images, bool(reply.is_error))


def _read_part(tool: str, part: Any) -> Result:
    if part.type == "image":
        return read_image(f"{tool}'s image", base64.b64decode(part.data))
    content = getattr(part, "resource", part)
    return Result(str(getattr(content, "text", getattr(content, "uri", f"[{part.type}]"))))
