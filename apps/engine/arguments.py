"""A tool call's arguments, which a model may have written any way at all."""

import json
import math
from typing import Any

from apps.core.text import storable

DEEPEST = 32


def parse_arguments(sent: Any) -> Any:
    """Text that is not JSON stays text."""
    try:
        return json.loads(sent or "{}") if isinstance(sent, str | None) else sent
    except (ValueError, RecursionError):
        return sent


def for_storing(value: Any, depth: int = DEEPEST) -> Any:
    """What PostgreSQL or a trace cannot hold becomes text."""
    if isinstance(value, dict | list) and not depth:
        return "[Nested too deeply.]"
    if isinstance(value, dict):
        return {storable(key): for_storing(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list):
        return [for_storing(each, depth - 1) for each in value]
    if isinstance(value, int | float) and not (abs(value) < 2**63 and math.isfinite(value)):
        return str(value)
    return storable(value) if isinstance(value, str) else value


def stored_arguments(sent: Any) -> Any:
    return for_storing(parse_arguments(sent))
