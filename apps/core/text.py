"""Text as PostgreSQL can store it, and as people can read it in a line."""

import json
import re
from typing import Any

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
DEEPEST_JSON = 64
ERASED = "[erased]"  # What stands where an end user's text was.


def storable(text: str) -> str:
    """Replaces U+0000 and lone surrogates, either of which would fail a whole write."""
    if text.isascii() and "\x00" not in text:
        return text
    return UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {storable(key): storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable_json(item) for item in value]
    return value


def parse_json(value: Any, *, opening: str = "[{") -> Any:
    """The value that a text spells, if it is JSON with such an opening. Else the same object."""
    if not (isinstance(value, str) and (first := value[:20].lstrip()[:1]) and first in opening):
        return value
    try:
        parsed = json.loads(value, parse_constant=str, strict=False)
        if is_too_deep(parsed, value):
            return value
        return storable_json(parsed) if "\\u" in value else parsed
    except (ValueError, RecursionError):
        return value


def is_too_deep(value: Any, text: str) -> bool:
    """Of a JSON value and the text that it was read from."""
    if not isinstance(value, dict | list) or text.count("[") + text.count("{") <= DEEPEST_JSON:
        return False
    level = [value]
    for _ in range(DEEPEST_JSON):
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [inner for each in holders for inner in each if isinstance(inner, dict | list)]
    return bool(level)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def excerpt(text: str, length: int = 80) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
