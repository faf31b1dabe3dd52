"""The tools of MCP servers, over streamable HTTP. Each attempt has a session of its own."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from apps.core.text import as_text, parse_json
from apps.engine.connections import LARGEST_REPLY, Connection, is_wrong_setup
from apps.engine.failures import CallError, Cause, deepest_message
from apps.engine.prompts import Result
from apps.engine.tools.documents import read_image
from apps.engine.tools.loop import Tool

if TYPE_CHECKING:
    import httpx2
    from mcp.client.client import Client

MOST_TOOLS = 500
OPENING_SECONDS, CLOSING_SECONDS = 60, 5
# Providers refuse these at the top of a schema. The server still checks the arguments.
COMBINERS = ("oneOf", "anyOf", "allOf")
DEEPEST_BRANCH = 3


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

    # The SDK hides statuses. The copy has this session's hook, and shares the connections.
    statuses: list[int] = []

    async def note(response: "httpx2.Response") -> None:
        if response.request.method == "POST":
            statuses.append(response.status_code)

    http = copy(server.client)
    http.event_hooks = {"response": [note]}
    transport = streamable_http_client(
        server.url, http_client=http, max_sse_event_size=LARGEST_REPLY
    )
    client = await sessions.enter_async_context(Client(transport))
    return [
        Tool(
            _free_name(found.name, names),
            server.without_secrets(found.description or ""),
            _flattened(found.input_schema),
            partial(_call, client, server, statuses, found.name),
        )
        for found in await _listed(client)
    ]


def _flattened(schema: dict[str, Any]) -> dict[str, Any]:
    """With its branches' properties as its own. Only those of `allOf` stay required."""
    shapes: dict[str, list[Any]] = {}
    required: list[str] = []

    def gather(branch: Any, binds: bool, depth: int) -> None:
        if not isinstance(branch, dict) or depth > DEEPEST_BRANCH:
            return
        for name, shape in branch.get("properties", {}).items():
            if shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
        required.extend(branch.get("required", ()) if binds else ())
        match str(branch.get("$ref")).split("/"):
            case ["#", place, name]:
                gather(schema.get(place, {}).get(name), binds, depth + 1)
        for combiner in COMBINERS:
            for each in branch.get(combiner, ()):
                gather(each, binds and combiner == "allOf", depth + 1)

    flat = {key: each for key, each in schema.items() if key not in COMBINERS}
    if flat != schema:
        gather(schema, True, 0)
        flat["properties"] = {
            name: {"anyOf": each} if len(each) > 1 else each[0] for name, each in shapes.items()
        }
        flat["required"] = list(dict.fromkeys(required))
    return flat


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
    client: "Client", server: Connection, statuses: list[int], name: str, arguments: dict[str, Any]
) -> Result:
    statuses.clear()
    try:
        reply = await client.call_tool(name, arguments)
        parts = [_read_part(name, part) for part in reply.content]
    except Exception as error:
        said, status = deepest_message(error), max(statuses, default=0)
        if cause := _servers_fault(error, status):
            what = f"answered {status}" if status >= 300 else "failed"
            raise server.error(cause, f"The MCP server at {server.url} {what}: {said}") from None
        # It refused this call, or its reply cannot be read.
        return Result(server.without_secrets(said), failed=True)
    texts = [part.text for part in parts]
    if reply.structured_content and not _already_say(texts, reply.structured_content):
        texts.append(as_text(reply.structured_content))
    text = "\n".join(texts)
    images = [image for part in parts for image in part.images]
    return Result(server.without_secrets(text), images, bool(reply.is_error))


def _servers_fault(error: Exception, status: int) -> Cause | None:
    """A 403 is left to the model, since a key that opened the session may not have every tool."""
    from mcp.shared.exceptions import SessionNotFoundError

    if status == 401:
        return Cause.SETUP
    # The SDK's code for a broken stream is one that servers use for their tools' errors too.
    is_cut = isinstance(error, SessionNotFoundError) or str(error).startswith("SSE stream")
    return Cause.OUTAGE if is_cut or status in (408, 429) or status >= 500 else None


def _already_say(texts: list[str], data: Any) -> bool:
    """Servers wrap a plain value under one key, and may send a list as a text for each item."""
    said = [as_text(parse_json(text)) for text in texts]
    value = next(iter(data.values())) if isinstance(data, dict) and len(data) == 1 else data
    items = value if value and isinstance(value, list) else [value]
    spelled = [as_text(parse_json(each)) for each in items]
    return as_text(data) in said or as_text(value) in said or spelled == said


def _read_part(tool: str, part: Any) -> Result:
    if part.type == "image":
        return read_image(f"{tool}'s image", base64.b64decode(part.data))
    content = getattr(part, "resource", part)
    return Result(str(getattr(content, "text", getattr(content, "uri", f"[{part.type}]"))))
