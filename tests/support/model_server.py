"""A stand-in for the paid providers, in each one's wire format, on loopback."""

import asyncio
import json
import re
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Reply:
    text: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    usage: dict | None = None
    tool_calls: list = field(default_factory=list)  # Names, and arguments as JSON text.
    body: dict | str | None = None  # In place of the whole reply.
    ending: str = ""  # Why it finished, in the provider's own word.
    extra: dict = field(default_factory=dict)  # More fields for the reply.
    hangs_up: bool = False


@dataclass
class Request:
    model: str
    path: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def prompt(self):
        last = (self.body.get("messages") or self.body["contents"])[-1]
        content = last.get("content") or last.get("parts") or ""
        return content if isinstance(content, str) else content[0].get("text", "")


def add_up(request, off_by=0):
    return str(sum(map(int, re.findall(r"\d+", request.prompt))) + off_by)


def verdict(passed=True):
    return json.dumps({"reason": "As asked." if passed else "Curt.", "pass": passed})


class ModelServer:
    KEY = "sk-stand-in-0123456789"

    def __enter__(self):
        self.reset()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.url = asyncio.run_coroutine_threadsafe(self._listen(), self.loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()

    def environment(self):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": self.KEY}

    def reset(self):
        self.requests, self.in_flight, self.most_in_flight = [], 0, 0
        self.programs = {
            "right": add_up,
            "wrong": lambda request: add_up(request, 1),
            "gpt-4o-mini": add_up,
            "judge": lambda _: verdict(),
        }

    def __setitem__(self, model, program):
        self.programs[model] = program if callable(program) else lambda _: program

    def asked(self, model):
        return [request for request in self.requests if request.model == model]

    async def _listen(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/{path:.*}", self._handle)
        self.runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    async def _handle(self, http):
        body = await http.json()
        in_path = re.search(r"/(?:models?|deployments)/([^/:]+)", http.path)
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(
            in_path[1] if in_path else body.get("model", ""), http.path_qs, headers, body
        )
        self.requests.append(request)
        unknown = Reply(f"The model {request.model} does not exist.", 404)
        reply = self.programs.get(request.model, lambda _: unknown)(request)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(reply.delay)
        finally:
            self.in_flight -= 1
        if reply.hangs_up:
            http.transport.close()
        document = reply.body
        if document is None and reply.status != 200:
            document = {
                "error": {"message": reply.text, "code": reply.status},
                "message": reply.text,
            }
        elif document is None:
            document = _wire_format(http.path)(request, reply)
            document = document | reply.extra if reply.extra else document
        text = document if isinstance(document, str) else json.dumps(document)
        headers = {"Content-Type": "application/json"} | reply.headers
        return web.Response(text=text, status=reply.status, headers=headers)


def _wire_format(path):
    endings = {"/messages": _anthropic, ":generateContent": _gemini, "/converse": _bedrock}
    return next((shape for end, shape in endings.items() if path.endswith(end)), _openai)


def _openai(request, reply):
    message = {"role": "assistant", "content": reply.text}
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": given}}
            for n, (name, given) in enumerate(reply.tool_calls, len(request.body["messages"]))
        ]
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reply.ending or "stop"}],
        "usage": usage if reply.usage is None else reply.usage or None,
    }


def _anthropic(request, reply):
    ending = reply.ending or "end_turn"
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [{"type": "text", "text": reply.text}],
        "stop_reason": ending,
        "usage": reply.usage or {"input_tokens": 100, "output_tokens": 10},
    }
    if not request.body.get("stream"):
        return message
    reply.headers["Content-Type"] = "text/event-stream"
    events = {
        "message_start": {"message": message | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
        "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": reply.text}},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": ending}, "usage": message["usage"]},
        "message_stop": {},
    }
    return "".join(
        f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n"
        for name, data in events.items()
    )


def _gemini(request, reply):
    content = {"role": "model", "parts": [{"text": reply.text}]}
    return {
        "candidates": [{"content": content, "finishReason": reply.ending or "STOP"}],
        "modelVersion": request.model,
        "usageMetadata": reply.usage or {"promptTokenCount": 100, "candidatesTokenCount": 10},
    }


def _bedrock(request, reply):
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": reply.text}]}},
        "stopReason": reply.ending or "end_turn",
        "usage": reply.usage or {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110},
        "metrics": {"latencyMs": 1},
    }
