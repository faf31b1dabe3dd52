"""Which column of a file holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from django.core.exceptions import ValidationError

PROMPT_NAMES = (
    *("prompt", "question", "input", "query", "messages", "userinput", "usermessage"),
    *("instruction", "turns", "conversation", "conversations"),
    *("problem", "inputs", "prompts", "questions"),
)
# Surest first: beside `reference`, a column named `answer` is usually some model's attempt.
GOLDEN_NAMES = (
    *("golden", "goldenanswer", "expected", "expectedanswer", "expectedoutput"),
    *("expectedresponse", "reference", "referenceanswer", "groundtruth", "ideal", "idealanswer"),
    *("target", "correctanswer", "gold", "goldanswer", "answer", "answers", "solution", "output"),
    *("expectedoutcome", "completion"),
)
# Taken for the prompt only in a file with none of the names above.
VAGUE_PROMPT_NAMES = ("text", "body", "message", "task", "request", "utterance")
CONTEXT_NAMES = ("knowledge", "guideline")
FILE_NAMES = {
    f"{side}file{s}": f"{side}_files" for side in ("input", "expected") for s in ("", "s")
}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column's name without case, spaces or separators."""
    # A leading underscore marks another tool's own column, such as promptfoo's `__expected`.
    return re.sub(r"[\s\ufeff\u200b]+|(?<=[^\W_])[_-]+", "", name.casefold())


@dataclass
class Columns:
    prompt: str
    golden: str | None
    inputs: list[str]


@dataclass(frozen=True)
class ColumnChoice:
    """What the user asked for. None leaves it to the usual names; "" means no such column."""

    prompt: str | None = None
    golden: str | None = None
    inputs: Sequence[str] = ()
    sheet: str | None = None

    def names_a_prompt(self, cells: Sequence[str]) -> bool:
        wanted = (plain(self.prompt),) if self.prompt else (*PROMPT_NAMES, "__expected")
        return any(plain(cell) in wanted for cell in cells)

    def resolve(self, columns: Sequence[str], *, is_promptfoo: bool = False) -> Columns:
        prompt = _named(self.prompt, columns, "prompt_column") or _usual_prompt(
            columns, is_promptfoo
        )
        inputs = [_named(name, columns, "input_columns") or "" for name in self.inputs]
        if self.golden is not None:
            golden = _named(self.golden, columns, "golden_column")
        else:
            free = [column for column in columns if column not in (prompt, *inputs)]
            golden = None if is_promptfoo else next(iter(_usual(GOLDEN_NAMES, free)), None)
        if golden == prompt or {golden, prompt} & {*inputs}:
            raise ValidationError(
                "A column can be only one of the prompt, the expected answer and an input."
            )
        return Columns(prompt, golden, inputs)


def _usual(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    return [column for name in names for column in columns if plain(column) == name]


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f"“{column[:40]}”" for column in columns[:20])


def _named(name: str | None, columns: Sequence[str], field: str) -> str | None:
    if not name:
        return None
    if found := _usual([plain(name)], columns):
        return found[0]
    raise ValidationError({field: f"The file has no column “{name}”. It has {_listed(columns)}."})


def _usual_prompt(columns: Sequence[str], is_promptfoo: bool) -> str:
    variables = [column for column in columns if not column.startswith("__")]
    if is_promptfoo and ("__prompt" in columns or len(variables) == 1):
        return "__prompt" if "__prompt" in columns else variables[0]
    found = _usual(PROMPT_NAMES, columns) or _usual(VAGUE_PROMPT_NAMES, columns)
    if len(found) == 1 or (found and plain(found[0]) == "prompt"):
        return found[0]
    if found:
        problem = f"The prompt could be in any of {_listed(found)}."
    else:
        problem = f"No column has a usual name for the prompt. The file has {_listed(columns)}."
    raise ValidationError({"prompt_column": f"{problem} Choose one (--prompt-column)."})
