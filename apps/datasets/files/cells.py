"""What a cell's text may spell: a list of passages, or a conversation."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from apps.core.messages import Message
from apps.core.text import as_text, parse_json, storable_json
from apps.datasets.files.json_rows import TypedFloat
from apps.datasets.files.tables import RowError

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
ROLES |= {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
LIST_OF_TEXTS = re.compile(r"""\s*\[\s*(?:\]\s*\Z|["'“‘].*\]\s*\Z)""", re.DOTALL)
LIST_OF_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](?:role|content|from)["']""")


def text_of(value: Any) -> str:
    if isinstance(value, TypedFloat):
        return value.typed
    return "" if value is None else as_text(value)


def _list_in(text: str) -> list[Any] | None:
    """JSON, or a Python literal, which is how pandas writes a list."""
    if isinstance(parsed := parse_json(text), list):
        return parsed
    with (
        suppress(ValueError, SyntaxError, MemoryError, RecursionError, TypeError),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        literal = ast.literal_eval(text.strip())
        # Through JSON, which refuses the sets, bytes and so on that a literal may also hold.
        return storable_json(parse_json(as_text(literal))) if isinstance(literal, list) else None
    return None


def knowledge_in(cell: str, column: str) -> list[Any] | str:
    if not LIST_OF_TEXTS.match(cell):
        return cell
    if (passages := _list_in(cell)) is None:
        raise RowError(
            column,
            "It looks like a list, but is neither JSON nor a Python literal. "
            "Check for curly quotes, and for quotes or line breaks inside a passage.",
        )
    return passages


def conversation_in(cell: Any, column: str, *, is_text: bool) -> list[Message] | None:
    if is_text and cell[:1] in "[ " and LIST_OF_MESSAGES.match(cell):
        cell = _list_in(cell)
    if not (
        isinstance(cell, list)
        and cell
        and isinstance(cell[0], dict)
        and {"role", "from"} & cell[0].keys()
    ):
        return None
    return [message_in(each, column) for each in cell]


def message_in(given: Any, column: str) -> Message:
    given = given if isinstance(given, dict) else {}
    role = ROLES.get(str(given.get("role") or given.get("from")).lower())
    content = given.get("content", given.get("value"))
    if isinstance(content, list) and all(
        isinstance(p, dict) and isinstance(p.get("text"), str) for p in content
    ):
        content = "\n".join(part["text"] for part in content)
    if role is None or not isinstance(content, str):
        raise RowError(column, "A message needs a role (system, user or assistant) and text.")
    return {"role": role, "content": content}  # type: ignore[typeddict-item]
