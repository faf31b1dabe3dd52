"""Serves the sample programs as Chat Completions and MCP, so that runs reach them as any other."""

import json
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from apps.accounts.access import View, checks_own_secret
from apps.agents.providers import sample_models_key
from apps.core.ids import new_id
from apps.core.text import as_text
from apps.overview.sample.programs import (
    AGENT_PROGRAMS,
    PROGRAMS,
    SEARCH,
    Conversation,
    ToolUse,
    look_up_help,
)

SEARCH_TOOL = {
    "name": SEARCH,
    "description": "Finds the help articles that fit a question.",
    "inputSchema": {
        "type": "object",
        "properties": {"question": {"type": "string"}},
        "required": ["question"],
    },
}


def _refuse(status: int, message: str) -> HttpResponse:
    return JsonResponse({"error": {"message": message}}, status=status)


def _message(answer: str | ToolUse) -> dict[str, Any]:
    if isinstance(answer, str):
        return {"role": "assistant", "content": answer}
    function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
    call = {"id": f"call_{new_id().hex}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _for_workers(answer: Callable[[Any], HttpResponse]) -> View:
    @checks_own_secret
    @csrf_exempt
    @require_POST
    @wraps(answer)
    def view(request: HttpRequest) -> HttpResponse:
        given = request.headers.get("Authorization", "")
        if not constant_time_compare(given, f"Bearer {sample_models_key()}"):
            return _refuse(401, "Only this deployment's workers may call the sample models.")
        try:
            return answer(json.loads(request.body))
        except (AttributeError, LookupError, TypeError, ValueError):
            # A member may give the sample's endpoint agent any request template.
            return _refuse(400, "The sample programs cannot read this request.")

    return view


@_for_workers
def mcp_server(body: Any) -> HttpResponse:
    """The least that a client needs: one tool, with no sessions and no streams."""
    if "id" not in body:
        return HttpResponse(status=202)
    reply: dict[str, Any]
    match body["method"]:
        case "initialize":
            server = {"name": "Help centre", "version": "1"}
            offer = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            reply = {"result": offer | {"serverInfo": server}}
        case "tools/list":
            reply = {"result": {"tools": [SEARCH_TOOL]}}
        case "tools/call":
            found = look_up_help(body["params"]["arguments"]["question"])
            reply = {"result": {"content": [{"type": "text", "text": each} for each in found]}}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    return JsonResponse({"jsonrpc": "2.0", "id": body["id"], **reply})


@_for_workers
def chat_completions(body: Any) -> HttpResponse:
    if (model := body["model"]) not in (names := [*PROGRAMS, *AGENT_PROGRAMS]):
        return _refuse(404, f"The sample models are {', '.join(names)}.")
    texts = [as_text(message.get("content") or "") for message in body["messages"]]
    results = [
        text for each, text in zip(body["messages"], texts, strict=True) if each["role"] == "tool"
    ]
    said = Conversation(texts[0], texts[-1], results)
    answer = PROGRAMS[model](said.question) if model in PROGRAMS else AGENT_PROGRAMS[model](said)
    read, written = (len(text.split()) for text in (" ".join(texts), str(answer)))
    message = _message(answer)
    return JsonResponse(
        {
            "id": str(new_id()),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {
                "prompt_tokens": read,
                "completion_tokens": written,
                "total_tokens": read + written,
            },
        }
    )
