"""A conversation, as tasks, agents and judges all see it."""

from typing import Any, Literal

from typing_extensions import TypedDict


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


class ToolCall(TypedDict):
    name: str
    arguments: Any
    result: Any
