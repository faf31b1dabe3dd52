"""What an endpoint is sent, and how its reply is read."""

import base64
import json
import mimetypes
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from apps.agents.prices import Usage, tier_named
from apps.agents.specs import AgentSpec, Endpoint
from apps.core.messages import ToolCall
from apps.core.text import as_text
from apps.engine.files import Folder
from apps.engine.questions import PLACEHOLDER, Question, context_text
from apps.engine.replies import BROKEN_OFF
from apps.traces.conventions.usage import chat_usage

MOST_TOKENS = 10**9
MISSING = object()
KEEPING_ALIVE = (b"ping", b"heartbeat", b"keepalive", b"keep-alive")


class UnreadableError(Exception):
    pass


@dataclass
class Reading:
    pieces: list[str] = field(default_factory=list)
    calls: dict[int, ToolCall] = field(default_factory=dict)
    usage: Usage | None = None
    model: str = ""
    tier: str = ""

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return list(self.calls.values())


def request_body(spec: AgentSpec, question: Question, files: Folder, conversation: str) -> Any:
    assert spec.endpoint
    messages = question.with_instructions(spec.instructions)
    attached = [
        {
            "name": name,
            "media_type": mimetypes.guess_type(name)[0] or "application/octet-stream",
            "base64": base64.b64encode(content).decode(),
        }
        for name, content in files.items()
    ]
    if spec.endpoint.request_template is not None:
        values = {
            "prompt": question.messages[-1]["content"],
            "messages": messages,
            "conversation_id": conversation,
            "files": attached,
            "context": dict(question.context),
            **{f"context.{name}": value for name, value in question.context.items()},
        }
        return fill(spec.endpoint.request_template, values)
    last: dict[str, Any] = dict(messages[-1])
    if attached:
        last["content"] = [{"type": "text", "text": last["content"]}, *map(_file_part, attached)]
    body = {"model": spec.model or "default", "messages": [*messages[:-1], last]}
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    return body | streaming if spec.endpoint.stream else body


def _file_part(file: dict[str, str]) -> dict[str, Any]:
    url = f"data:{file['media_type']};base64,{file['base64']}"
    if file["media_type"].startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": file["name"], "file_data": url}}


def fill(template: Any, values: dict[str, Any]) -> Any:
    """On the parsed template, so that a task's text can never change the request's shape."""
    if isinstance(template, dict):
        return {key: fill(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [fill(each, values) for each in template]
    if not isinstance(template, str):
        return template
    if alone := PLACEHOLDER.fullmatch(template):
        return values.get(alone[1])
    return PLACEHOLDER.sub(lambda name: context_text(values.get(name[1], "")), template)


def at_path(document: Any, path: str) -> Any:
    for key in re.findall(r"[^.\[\]]+", path.removeprefix("$")):
        if isinstance(document, dict) and key in document:
            document = document[key]
        elif isinstance(document, list) and re.fullmatch(r"-?[0-9]{1,9}", key):
            if not -len(document) <= int(key) < len(document):
                return MISSING
            document = document[int(key)]
        else:
            return MISSING
    return document


async def read_reply(endpoint: Endpoint, kind: str, chunks: AsyncIterator[bytes]) -> Reading:
    reading, is_events = Reading(), "text/event-stream" in kind
    if is_events or "ndjson" in kind or "jsonl" in kind:
        last = b""
        async for piece in _events(chunks) if is_events else _lines(chunks):
            if piece.strip() == b"[DONE]":
                break
            if piece.strip():
                _take(reading, endpoint, _parsed(last := piece), "delta")
    else:
        last = b"".join([chunk async for chunk in chunks])
        _take(reading, endpoint, _parsed(last), "message")
    if not reading.pieces and not reading.calls:
        path = endpoint.answer_path or "choices.0.message.content"
        raise UnreadableError(f"The reply has nothing at {path}: {last.decode(errors='replace')}")
    return reading


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    begun = bytearray()
    async for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for line in ended:
            yield bytes(begun + line).removesuffix(b"\r")
            begun.clear()
        begun += rest
    yield bytes(begun)
    yield b""  # Ends an event that the sender left open.


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    name, data = b"", []
    async for line in _lines(chunks):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            name = value.strip()
        elif not line:
            if name == b"error":
                said = b" ".join(data).decode(errors="replace").strip()
                raise UnreadableError(f"The endpoint sent an error: {said}")
            if data and name not in KEEPING_ALIVE:
                yield b"\n".join(data)
            name, data = b"", []


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        said = content[:2000].decode(errors="replace").strip() or "it is empty"
        raise UnreadableError(f"The reply is not JSON: {said}") from None


def _take(reading: Reading, endpoint: Endpoint, document: Any, part: str) -> None:
    """Adds a whole reply, or one piece of a stream."""
    text = at_path(document, endpoint.answer_path or f"choices.0.{part}.content")
    if text in (MISSING, None, ""):
        text = _text(document, f"choices.0.{part}.refusal") or text
    error = at_path(document, "error")
    if _text(document, "choices.0.finish_reason") in BROKEN_OFF or (
        error is not MISSING and error and text in (MISSING, None, "")
    ):
        raise UnreadableError(f"The endpoint sent an error: {as_text(document)}")
    if text is not MISSING and text is not None:
        reading.pieces.append(as_text(text))
    calls = at_path(document, f"choices.0.{part}.tool_calls")
    for place, call in enumerate(calls if isinstance(calls, list) else ()):
        index = _count(call, "index") if part == "delta" else place
        made = reading.calls.setdefault(index, {"name": "", "arguments": "", "result": None})
        made["name"] += _text(call, "function.name")
        made["arguments"] += _text(call, "function.arguments")
    reading.model = _text(document, "model")[:200] or reading.model
    reading.tier = tier_named(_text(document, "service_tier")) or reading.tier
    if asked := _count(document, "usage.prompt_tokens"):
        counts = Usage(
            asked,
            _count(document, "usage.completion_tokens"),
            min(asked, _count(document, "usage.prompt_tokens_details.cached_tokens")),
            reasoning=_count(document, "usage.completion_tokens_details.reasoning_tokens"),
        )
        reading.usage = chat_usage(counts, _count(document, "usage.total_tokens"))


def _text(document: Any, path: str) -> str:
    return value if isinstance(value := at_path(document, path), str) else ""


def _count(document: Any, path: str) -> int:
    value = at_path(document, path)
    return value if type(value) is int and 0 <= value < MOST_TOKENS else 0
