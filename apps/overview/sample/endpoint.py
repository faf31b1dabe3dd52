"""Serves the sample programs as Chat Completions, so that runs reach them as they do any model."""

import json
import time
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from apps.accounts.access import checks_own_secret
from apps.agents.providers import sample_models_key
from apps.core.ids import new_id
from apps.core.text import as_text
from apps.overview.sample.programs import AGENT_PROGRAMS, PROGRAMS, Conversation, ToolUse


def _refuse(status: int, message: str) -> HttpResponse:
    return JsonResponse({"error": {"message": message}}, status=status)


def _message(answer: str | ToolUse) -> dict[str, Any]:
    if isinstance(answer, str):
        return {"role": "assistant", "content": answer}
    function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
    call = {"id": f"call_{new_id().hex}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


@checks_own_secret
@csrf_exempt
@require_POST
def chat_completions(request: HttpRequest) -> HttpResponse:
    given = request.headers.get("Authorization", "")
    if not constant_time_compare(given, f"Bearer {sample_models_key()}"):
        return _refuse(401, "Only this deployment's workers may call the sample models.")
    body = json.loads(request.body)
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
