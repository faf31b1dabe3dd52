"""A model that calls tools until it has an answer."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from apps.agents.providers import Model
from apps.core.messages import ToolCall
from apps.core.text import storable
from apps.engine.arguments import parse_arguments
from apps.engine.calls import Patience, call_model
from apps.engine.failures import CallError, Cause
from apps.engine.prompts import Prompt, Result, Round
from apps.engine.recording import Recording
from apps.engine.replies import Reply
from apps.traces.models import Kind

LONGEST_RESULT = 50_000
MOST_CALLS_A_STEP = 64


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[Result]]


@dataclass
class ToolLoop:
    model: Model
    recording: Recording
    patience: Patience
    max_steps: int
    max_seconds: float = 3600
    # Only work counts. A queue or a busy provider is no fault of the agent's.
    seconds_used: float = 0

    async def run(self, prompt: Prompt, tools: Sequence[Tool]) -> tuple[str, list[ToolCall]]:
        """A step is one call to the model."""
        from pydantic_ai.tools import ToolDefinition

        prompt.tools = [
            ToolDefinition(
                name=each.name, description=each.description, parameters_json_schema=each.parameters
            )
            for each in tools
        ]
        by_name = {tool.name: tool for tool in tools}
        made: list[ToolCall] = []
        for steps_left in reversed(range(self.max_steps)):
            reply = await self._ask(prompt)
            if not reply.tool_calls:
                return reply.text, made
            if len(reply.tool_calls) > MOST_CALLS_A_STEP:
                raise CallError(Cause.REFUSED, f"It called over {MOST_CALLS_A_STEP} tools at once.")
            if steps_left:
                # In order, since one call may read what the one before it wrote.
                results = [
                    await self._use(by_name, call, parse_arguments(sent.args))
                    for call, sent in zip(reply.tool_calls, reply.response.tool_calls, strict=True)
                ]
                prompt.rounds.append(Round(reply.response, results))
                made += reply.tool_calls
        raise CallError(Cause.REFUSED, f"No answer within the limit of {self.max_steps} steps.")

    def _out_of_time(self) -> CallError:
        return CallError(Cause.REFUSED, f"No answer within the limit of {self.max_seconds:g} s.")

    async def _ask(self, prompt: Prompt) -> Reply:
        if (left := self.max_seconds - self.seconds_used) <= 0:
            raise self._out_of_time()
        patience = replace(self.patience, timeout=min(left, self.patience.timeout))
        try:
            reply = await call_model(self.model, prompt, self.recording, patience)
        except CallError as error:
            if error.cause is Cause.TIMEOUT and left < self.patience.timeout:
                raise self._out_of_time() from None
            raise
        self.seconds_used += reply.seconds
        return reply

    async def _use(self, tools: Mapping[str, Tool], call: ToolCall, arguments: Any) -> Result:
        """A mistake in the call goes back to the model, which may put it right."""
        name = call["name"]
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.call.arguments": call["arguments"],
        }
        with self.recording.step(name, Kind.TOOL, attributes) as span:
            if name not in tools:
                result = Result(f"There is no tool named {name}.", failed=True)
            elif not isinstance(arguments, dict):
                result = Result("The arguments must be a JSON object.", failed=True)
            else:
                try:
                    async with asyncio.timeout(self.max_seconds - self.seconds_used):
                        result = await tools[name].run(arguments)
                except TimeoutError:
                    raise self._out_of_time() from None
            # Some providers refuse an empty result.
            text = storable(result.text) if result.text.strip() else "(empty)"
            if len(text) > LONGEST_RESULT:
                text = f"{text[:LONGEST_RESULT]}\n[Cut at {LONGEST_RESULT:,} characters.]"
            call["result"] = attributes["gen_ai.tool.call.result"] = text
            span.error = text.strip()[-300:] if result.failed else ""
        self.seconds_used += span.seconds
        return result._replace(text=text)
