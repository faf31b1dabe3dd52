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
LIST_OF_MESSAGES = re.compile(
    r"""\s*\[\s*\{(?:.*?[,{])??\s*(?:["'“”‘’]+(?:role|from)["'”’]+|role)\s*:""", re.DOTALL
)
# The closing quote is optional so that a text without one is scanned only once.
QUOTED = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
# NumPy puts only space between items, and Python would join two such texts into one.
ITEM_END = re.compile(rf"""(?:{QUOTED}|[\]}})]|\bNone|\bnan)(?P<gap>\s+(?=['"\[{{]|None|nan))?""")
PARTS_OF_NUMPY = re.compile(rf"""({QUOTED})|\barray(?=\()|,\s*dtype=[\w'<]+|\b(nan)\b""")
UNREADABLE = (
    "is neither JSON nor a Python literal. Check that it is whole, with no “...” for items left "
    "out, no curly quotes, and no stray quotes or line breaks inside a text."
)


def text_of(value: Any) -> str:
    if isinstance(value, TypedFloat):
        return value.typed
    return "" if value is None else as_text(value)


def _without_numpy(text: str) -> str:
    text = PARTS_OF_NUMPY.sub(lambda found: found[1] or ("None" if found[2] else ""), text)
    return ITEM_END.sub(lambda found: found[0] + "," * bool(found["gap"]), text)


def _list_in(text: str) -> list[Any] | None:
    """JSON, or a Python list or NumPy array as pandas writes one."""
    if isinstance(parsed := parse_json(text), list):
        return parsed
    with (
        suppress(ValueError, SyntaxError, MemoryError, RecursionError, TypeError),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        literal = ast.literal_eval(_without_numpy(text.strip()))
        # Through JSON, which refuses the sets, bytes and so on that a literal may also hold.
        return storable_json(parse_json(as_text(literal))) if isinstance(literal, list) else None
    return None


def knowledge_in(cell: str, column: str) -> list[Any] | str:
    if not LIST_OF_TEXTS.match(cell):
        return cell
    if (passages := _list_in(cell)) is None:
        raise RowError(column, f"It looks like a list, but {UNREADABLE}")
    return passages


def _is_whole_cell(text: str) -> bool:
    """False of a prompt that opens with a readable list and goes on to ask about it."""
    listed, bracket, after = text.rpartition("]")
    return not (after.strip() and _list_in(listed + bracket))


def conversation_in(cell: Any, column: str, *, is_text: bool) -> list[Message] | None:
    # Taken as a literal prompt, an unreadable conversation would show the agent its answer.
    if is_text and LIST_OF_MESSAGES.match(cell[:100_000]):
        if (messages := _list_in(cell)) is not None:
            cell = messages
        elif _is_whole_cell(cell):
            raise RowError(column, f"It looks like a list of messages, but {UNREADABLE}")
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
