"""A model that calls tools until it has an answer."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from apps.agents.providers import Model
from apps.core.messages import ToolCall
from apps.core.text import storable, storable_json
from apps.engine.calls import Patience, call_model
from apps.engine.failures import CallError, Cause
from apps.engine.prompts import Prompt, Result, Round
from apps.engine.recording import Recording
from apps.traces.models import Kind

LONGEST_RESULT = 50_000
MOST_CALLS_A_STEP = 64


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[Result]]


@dataclass(frozen=True)
class ToolLoop:
    model: Model
    recording: Recording
    patience: Patience
    max_steps: int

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
            reply = await call_model(self.model, prompt, self.recording, self.patience)
            if not reply.tool_calls:
                return reply.text, made
            if len(reply.tool_calls) > MOST_CALLS_A_STEP:
                raise CallError(Cause.REFUSED, f"It called over {MOST_CALLS_A_STEP} tools at once.")
            if steps_left:
                # In order, since one call may read what the one before it wrote.
                results = [await self._use(by_name, call) for call in reply.tool_calls]
                prompt.rounds.append(Round(reply.response, results))
                made += reply.tool_calls
        raise CallError(Cause.REFUSED, f"No answer within the limit of {self.max_steps} steps.")

    async def _use(self, tools: Mapping[str, Tool], call: ToolCall) -> Result:
        """A mistake in the call goes back to the model, which may put it right."""
        name, arguments = call["name"], _arguments(call["arguments"])
        call["arguments"] = call["arguments"] if arguments is None else arguments
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.call.arguments": call["arguments"],
        }
        with self.recording.step(name, Kind.TOOL, attributes) as span:
            if name not in tools:
                result = Result(f"There is no tool named {name}.", failed=True)
            elif arguments is None:
                result = Result("The arguments must be a JSON object.", failed=True)
            else:
                result = await tools[name].run(arguments)
            text = storable(result.text)
            if len(text) > LONGEST_RESULT:
                text = f"{text[:LONGEST_RESULT]}\n[Cut at {LONGEST_RESULT:,} characters.]"
            call["result"] = attributes["gen_ai.tool.call.result"] = text
            span.error = (text.strip()[-300:] or "Error") if result.failed else ""
        return result._replace(text=text)


def _arguments(sent: Any) -> dict[str, Any] | None:
    try:
        read = json.loads(sent or "{}") if isinstance(sent, str | None) else sent
    except (ValueError, RecursionError):
        return None
    return storable_json(read) if isinstance(read, dict) else None
