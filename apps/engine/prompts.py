"""What one model call is sent, for the provider and for the trace."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from apps.core.messages import Message
from apps.core.text import storable
from apps.engine.arguments import stored_arguments

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage, ModelResponse
    from pydantic_ai.tools import ToolDefinition


class Image(NamedTuple):
    name: str
    media_type: str
    data: bytes


class Result(NamedTuple):
    """What a tool, or the reading of a file, gives a model."""

    text: str
    images: Sequence[Image] = ()
    failed: bool = False


class Round(NamedTuple):
    """A reply that called tools, and their results. Providers want the reply back unchanged."""

    response: "ModelResponse"
    results: Sequence[Result]


@dataclass
class Prompt:
    messages: Sequence[Message]
    images: Sequence[Image] = ()
    tools: "list[ToolDefinition]" = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)

    def for_client(self) -> "list[ModelMessage]":
        from pydantic_ai import messages as wire

        def pictures(images: Sequence[Image]) -> list[wire.UserPromptPart]:
            return [
                wire.UserPromptPart([name, wire.BinaryContent(data, media_type=media_type)])
                for name, media_type, data in images
            ]

        converted: list[ModelMessage] = []
        for message in self.messages:
            role, text = message["role"], message["content"]
            if role == "assistant":
                converted.append(wire.ModelResponse([wire.TextPart(text)]))
            elif role == "system":
                converted.append(wire.ModelRequest([wire.SystemPromptPart(text)]))
            else:
                converted.append(wire.ModelRequest([wire.UserPromptPart(text)]))
        if self.images:
            converted.append(wire.ModelRequest(pictures(self.images)))
        for response, results in self.rounds:
            returns = [
                wire.ToolReturnPart(call.tool_name, result.text, call.tool_call_id)
                for call, result in zip(response.tool_calls, results, strict=True)
            ]
            shown = pictures([image for result in results for image in result.images])
            converted += [response, wire.ModelRequest([*returns, *shown])]
        return converted

    def for_trace(self) -> list[dict[str, Any]]:
        said = traced(self.messages)
        for response, results in self.rounds:
            parts = [{"type": "tool_call_response", "response": each.text} for each in results]
            said += [
                {"role": "assistant", "parts": traced_parts(response)},
                {"role": "tool", "parts": parts},
            ]
        return said


def traced(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [
        {"role": each["role"], "parts": [{"type": "text", "content": each["content"]}]}
        for each in messages
    ]


def traced_parts(response: "ModelResponse") -> list[dict[str, Any]]:
    return [
        {"type": "text", "content": storable(response.text or "")},
        *(
            {
                "type": "tool_call",
                "name": storable(call.tool_name),
                "arguments": stored_arguments(call.args),
            }
            for call in response.tool_calls
        ),
    ]
