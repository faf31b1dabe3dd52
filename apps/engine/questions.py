"""What the tested agent receives."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from apps.core.messages import Message
from apps.core.stored_files import FileRef

PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")


@dataclass(frozen=True)
class Question:
    """It has no field for the expected answer or files, metadata or criteria: none can leak."""

    messages: Sequence[Message]
    context: Mapping[str, Any]
    input_files: Sequence[FileRef] = ()

    def with_instructions(self, instructions: str, more: Sequence[str] = ()) -> list[Message]:
        """The messages to send: instructions and context first, as one system message."""
        sections = [PLACEHOLDER.sub(self._fill, instructions), *more]
        used = set(PLACEHOLDER.findall(instructions))
        for name in ("guideline", "knowledge"):
            if self.context.get(name) and name not in used:
                sections.append(f"{name.capitalize()}:\n{context_text(self.context[name])}")
        messages = list(self.messages)
        if messages[0]["role"] == "system":
            sections.append(messages.pop(0)["content"])
        system = "\n\n".join(filter(None, sections))
        return [{"role": "system", "content": system}, *messages] if system else messages

    def _fill(self, placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        return context_text(self.context[name]) if name in self.context else placeholder[0]


def context_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n\n".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
