"""Serves the sample programs as Chat Completions, so that runs reach them as they do any model."""

import json
import time

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from apps.accounts.access import checks_own_secret
from apps.agents.providers import sample_models_key
from apps.core.ids import new_id
from apps.core.text import as_text
from apps.overview.sample.programs import INSTRUCTED, PROGRAMS


def _refuse(status: int, message: str) -> HttpResponse:
    return JsonResponse({"error": {"message": message}}, status=status)


@checks_own_secret
@csrf_exempt
@require_POST
def chat_completions(request: HttpRequest) -> HttpResponse:
    given = request.headers.get("Authorization", "")
    if not constant_time_compare(given, f"Bearer {sample_models_key()}"):
        return _refuse(401, "Only this deployment's workers may call the sample models.")
    body = json.loads(request.body)
    if (model := body["model"]) not in (names := [*PROGRAMS, *INSTRUCTED]):
        return _refuse(404, f"The sample models are {', '.join(names)}.")
    texts = [as_text(message.get("content") or "") for message in body["messages"]]
    question = texts[-1]
    answer = (
        PROGRAMS[model](question) if model in PROGRAMS else INSTRUCTED[model](question, texts[0])
    )
    read, written = (len(text.split()) for text in (" ".join(texts), answer))
    message = {"role": "assistant", "content": answer}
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
