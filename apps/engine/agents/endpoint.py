"""A team's own agent, called over HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from apps.agents.specs import AgentSpec, Endpoint
from apps.core.ids import new_id
from apps.core.messages import ToolCall
from apps.engine.agents import endpoint_format
from apps.engine.agents.answers import Answer
from apps.engine.agents.endpoint_format import Reading, UnreadableError
from apps.engine.arguments import stored_arguments
from apps.engine.calls import Patience, with_retries, worker_limit
from apps.engine.connections import LARGEST_REPLY, Connection, is_wrong_setup
from apps.engine.database import in_database
from apps.engine.failures import CallError, Cause, deepest_message, never_arrived
from apps.engine.files import load_files
from apps.engine.questions import Question
from apps.engine.recording import Recording
from apps.engine.spending.budgets import ZERO, Payer
from apps.engine.spending.teller import Cover, teller
from apps.engine.spending.worst_case import UNPRICED_ENDPOINT
from apps.traces.models import Kind, Source
from apps.traces.store import store_spans

if TYPE_CHECKING:
    import httpx2

# The spans that are ours in an endpoint's trace: the whole request, and its sending.
OWN_SPANS = 2


@dataclass(frozen=True)
class EndpointAgent:
    spec: AgentSpec
    endpoint: Endpoint
    connection: Connection

    async def answer(self, question: Question, recording: Recording, patience: Patience) -> Answer:
        files = await load_files(recording.workspace_id, question.input_files)
        with recording.whole_request(question.messages) as root:
            conversation = str(new_id())
            body = endpoint_format.request_body(self.spec, question, files, conversation)
            # Stored first, or the endpoint's spans could arrive first and pass for real work.
            sent = recording.start("request sent", Kind.OTHER, {"url.full": self.endpoint.url})
            await in_database(
                lambda: store_spans(recording.workspace_id, [sent], source=Source.RUN)
            )
            headers = {
                "traceparent": f"00-{recording.trace_id.hex}-{root.hex_id}-01",
                "X-Conversation-Id": conversation,
            }
            timeout = min(patience.timeout, self.spec.max_seconds)
            async with self._cover(recording.payer) as cover:
                cover.charged = cover.amount
                read = await with_retries(lambda: self._ask(body, headers, timeout), patience)
            text = self.connection.without_secrets(read.text)
            recording.answered(text)
            if read.usage:
                root.usage, root.model = read.usage, self.connection.without_secrets(read.model)
                root.tier = read.tier
                root.price(recording.payer.prices)
        return Answer(text, root.seconds, [self._cleaned(each) for each in read.tool_calls] or None)

    def _cover(self, payer: Payer) -> AbstractAsyncContextManager[Cover]:
        if payer.budgets and self.endpoint.most_cost_usd is None:
            raise CallError(Cause.SETUP, UNPRICED_ENDPOINT.format(self.spec.label))
        if not payer.budgets:
            return nullcontext(Cover(ZERO))
        return teller.cover(payer.budgets, Decimal(str(self.endpoint.most_cost_usd)))

    def _cleaned(self, call: ToolCall) -> ToolCall:
        name, arguments = map(self.connection.without_secrets, (call["name"], call["arguments"]))
        return {"name": name, "arguments": stored_arguments(arguments), "result": None}

    async def _ask(self, body: Any, headers: dict[str, str], timeout: float) -> Reading:
        """Only what the endpoint cannot have begun is retried, since its work may have effects."""
        client, url, fail = self.connection.client, self.endpoint.url, self.connection.error
        try:
            async with (
                worker_limit(),
                asyncio.timeout(timeout),
                client.stream("POST", url, json=body, headers=headers) as response,
            ):
                if response.status_code >= 300:
                    raise await self._refusal(response)
                kind = response.headers.get("Content-Type", "")
                return await endpoint_format.read_reply(self.endpoint, kind, _chunks(response))
        except TimeoutError:
            problem = f"The endpoint had not finished its reply after {timeout:g} s."
            raise fail(Cause.TIMEOUT, problem) from None
        except UnreadableError as error:
            raise fail(Cause.REFUSED, str(error)) from None
        except CallError:
            raise
        except Exception as error:  # The transport raises its own kinds, and aiohttp's too.
            reason = deepest_message(error)
            if never_arrived(error):
                raise fail(Cause.OUTAGE, f"{url} is out of reach: {reason}") from None
            raise fail(Cause.LOST, f"The reply broke off: {reason}") from None

    async def _refusal(self, response: "httpx2.Response") -> Exception:
        status = response.status_code
        said = (await anext(_chunks(response), b"")).decode(errors="replace")
        cause = Cause.REFUSED
        if is_wrong_setup(status):
            cause = Cause.SETUP
        elif status in (429, 503):
            cause = Cause.OUTAGE
        wait = response.headers.get("Retry-After", "")
        problem = f"The endpoint {self.endpoint.url} answered {status}: {said}"
        return self.connection.error(cause, problem, float(wait) if wait.isdecimal() else None)


async def _chunks(response: "httpx2.Response") -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        if (size := size + len(chunk)) > LARGEST_REPLY:
            raise UnreadableError(f"The reply is over the limit of {LARGEST_REPLY >> 20} MiB.")
        yield chunk
