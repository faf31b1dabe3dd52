"""What a span was given and what it gave back, whatever shape its sender chose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apps.core.text import as_text, parse_json
from apps.traces.conventions.names import INPUT, INSTRUCTIONS, MODELS_OWN_TEXT, OUTPUT, PASSAGES
from apps.traces.spans import Detail

ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
CALL_PARTS = ("tool_call", "tool-call", "tool_use", "function_call", "function")
RESULT_PARTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
# Where frameworks put the text in a wrapper's own input and output.
WRAPPERS = {
    "user": (
        *("messages", "question", "query", "input", "prompt", "user_input", "user_message"),
        *("message", "text", "inputs", "args", "kwargs"),
    ),
    "assistant": (
        *("answer", "final_output", "output", "response", "result", "choices", "messages"),
        *("message", "text", "content", "outputs"),
    ),
}
DEEPEST_NAME = 12


@dataclass
class Said:
    role: str
    text: str = ""
    reasoning: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)  # `name` and `arguments`.


def input_of(detail: Detail) -> list[Said]:
    attributes = _with_events(detail)
    instructions = _first(attributes, INSTRUCTIONS)
    system = [] if instructions is None else _message({"parts": instructions}, "system")
    return system + (_messages(_first(attributes, INPUT), "user") or _logged(detail, "message"))


def output_of(detail: Detail) -> list[Said]:
    attributes = _with_events(detail)
    # A model's own structured reply is its answer whole, whatever its keys are called.
    for name in MODELS_OWN_TEXT:
        if attributes.get(name):
            return [Said("assistant", as_text(attributes[name]))]
    return _messages(_first(attributes, OUTPUT), "assistant") or _logged(detail, "choice")


def question_in(detail: Detail) -> str:
    return _last_text(input_of(detail), "user")


def answer_in(detail: Detail) -> str:
    return _last_text(output_of(detail), "assistant")


def values_of(detail: Detail) -> tuple[Any, Any]:
    """The input and output as they were sent: for a tool, its arguments and its result."""
    attributes = _with_events(detail)
    return _first(attributes, INPUT), _first(attributes, OUTPUT)


def is_reranking(detail: Detail) -> bool:
    return any(name.startswith("reranker.output_documents") for name in detail["attributes"])


def passages_in(detail: Detail) -> list[str]:
    """What a retrieval found."""
    found = _first(detail["attributes"], (*PASSAGES, *OUTPUT))
    if isinstance(found, dict):
        found = _pick(found, "documents", "docs", "results", "chunks", "passages") or found
    passages = []
    for each in _listed(found):
        while isinstance(each, dict) and isinstance(
            inner := _pick(each, "document", "kwargs"), dict
        ):
            each = inner
        if isinstance(each, dict):
            each = _pick(each, "content", "page_content", "pageContent", "text", "document") or each
        passages.append(as_text(each))
    return list(filter(None, passages))


def _last_text(messages: Sequence[Said], role: str) -> str:
    return next((m.text for m in reversed(messages) if m.role == role and m.text.strip()), "")


def _with_events(detail: Detail) -> Mapping[str, Any]:
    attributes: dict[str, Any] = detail["attributes"]
    for event in detail.get("events", ()):
        attributes = event["attributes"] | attributes
    return attributes


def _logged(detail: Detail, ending: str) -> list[Said]:
    """Older GenAI senders add an event for each message, such as `gen_ai.user.message`."""
    found = []
    for event in detail.get("events", ()):
        if event["name"].startswith("gen_ai.") and event["name"].endswith(ending):
            role = "assistant" if ending == "choice" else event["name"].split(".")[1]
            content = _pick(event["attributes"], "content", "message", "gen_ai.event.content")
            found += _messages(parse_json(content), role)
    return found


def _first(attributes: Mapping[str, Any], names: Sequence[str]) -> Any:
    for name in names:
        if (value := attributes.get(name)) not in (None, ""):
            return parse_json(value, opening='[{"' if name.startswith("traceloop") else "[{")
        may_be_flat = name.endswith(("_messages", "prompt", "completion", "documents"))
        if may_be_flat and (rebuilt := _unflattened(attributes, f"{name}.")):
            return rebuilt
    return None


def _unflattened(attributes: Mapping[str, Any], prefix: str) -> list[Any]:
    """`prefix.0.role` and its like as a list of nested values."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if name.startswith(prefix):
            *path, last = name[len(prefix) :].split(".", DEEPEST_NAME)
            branch = tree
            for step in path:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch[last] = value
    return _listed({key: value for key, value in tree.items() if key.isdecimal()})


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict) and all(key.isdecimal() for key in value):
        return [value[key] for key in sorted(value, key=lambda key: (len(key), key))]
    return value if isinstance(value, list) else [] if value is None else [value]


def _pick(value: Mapping[str, Any], *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) not in (None, "", [], {})), None)


def _messages(value: Any, role: str) -> list[Said]:
    if value is None:
        return []
    return _recognised(value, role) or ([] if _is_hollow(value) else [Said(role, as_text(value))])


def _is_hollow(value: Any) -> bool:
    """Such as the arguments of a function that takes none."""
    if isinstance(value, dict | list):
        return all(map(_is_hollow, value.values() if isinstance(value, dict) else value))
    return value in (None, "")


def _recognised(value: Any, role: str) -> list[Said]:
    if isinstance(value, str):
        return [Said(role, value)] if value else []
    if isinstance(value, list):
        if len(value) == 2 and value[0] in ("user", "assistant", "system", *ROLES):
            return _message({"role": value[0], "content": value[1]}, role)
        if len(value) == 1 or all(isinstance(each, list) for each in value):
            return [said for each in value for said in _recognised(each, role)]
        found = [_message(each, role) for each in value if _is_message(each)]
        return [said for each in found for said in each]
    if _is_message(value):
        return _message(value, role)
    if isinstance(value, dict):
        for key in WRAPPERS.get(role, ("content",)):
            if key in value and (inner := _recognised(value[key], role)):
                system = value.get("system")
                return [Said("system", system), *inner] if isinstance(system, str) else inner
    return []


def _unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    inner = _pick(message, "message", "kwargs", "data")
    return inner if isinstance(inner, dict) and "role" not in message else message


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    value = _unwrapped(value)
    kinds = ("human", "ai", "system", "tool", *CALL_PARTS, *RESULT_PARTS)
    is_body = not value.keys().isdisjoint(("content", "contents", "parts", "tool_calls"))
    is_bare = "toolName" in value or ("finish_reason" in value and is_body)
    return (
        is_bare or ("role" in value and (is_body or len(value) == 1)) or value.get("type") in kinds
    )


def _message(given: dict[str, Any], role: str) -> list[Said]:
    given = _unwrapped(given)
    if "toolName" in given or (
        "role" not in given and given.get("type") in CALL_PARTS + RESULT_PARTS
    ):
        given = {"role": "assistant", "parts": [{"type": "tool_call"} | given]}
    named = str(_pick(given, "role", "type") or role).lower()
    said, results, texts = Said(ROLES.get(named, named)[:40]), [], []
    for part in _parts(given):
        kind = part.get("type", "text")
        if kind in TEXT_PARTS:
            content = _pick(part, "content", "text", "refusal")
            texts.append("" if content is None else as_text(content))
        elif kind in ("reasoning", "thinking"):
            said.reasoning += as_text(_pick(part, "content", "text", "thinking") or "")
        elif kind in CALL_PARTS:
            call = part["function"] if isinstance(part.get("function"), dict) else part
            arguments = parse_json(_pick(call, "arguments", "args", "input"))
            said.tool_calls.append(
                {"name": _pick(call, "name", "toolName"), "arguments": arguments}
            )
        elif kind in RESULT_PARTS:
            result = _pick(part, "response", "result", "output", "content")
            results.append(Said("tool", "" if result is None else as_text(result)))
        else:
            texts.append(f"[{as_text(kind)[:40]}]")
    said.text = "\n".join(filter(None, texts))
    is_empty = not (said.text or said.reasoning or said.tool_calls)
    return results if results and is_empty else [*results, said]


def _parts(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    content = _pick(message, "parts", "contents", "content")
    if isinstance(content, str) and content.startswith('[{"type"'):
        content = parse_json(content)
    for part in _listed(content):
        part = part.get("message_content", part) if isinstance(part, dict) else part
        is_part = isinstance(part, dict) and ("type" in part or "text" in part)
        yield part if is_part else {"content": part}
    for call in _listed(message.get("tool_calls")):
        if isinstance(call, dict) and isinstance(call := call.get("tool_call", call), dict):
            yield call | {"type": "tool_call"}
