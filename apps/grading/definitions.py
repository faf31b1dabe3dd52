"""Criterion definitions: the JSON that criteria files hold, and its rules."""

import hashlib
from collections.abc import Iterable
from symtable import symtable
from typing import Annotated, Any, Literal, Self

import regex
from django.core.exceptions import ValidationError
from pydantic import Field, StringConstraints, TypeAdapter, model_validator
from pydantic import ValidationError as SchemaError
from pydantic_core import PydanticCustomError

from apps.core.api import Input

MOST_CRITERIA = 50
MATCHES = {
    "equals": "Equals the expected answer",
    "number": "Its last number equals the expected answer's",
    "json": "Equals the expected answer as JSON",
    "contains": "Contains a text",
    "not_contains": "Does not contain a text",
    "regex": "Matches a regular expression",
    "tool_called": "Calls a tool",
}
KINDS = {
    "exact_match": "Exact match",
    "llm_judge": "LLM judge",
    "agent_judge": "Agent judge",
    "code_verifier": "Python",
}
OPEN_FILES = ("agent_judge", "code_verifier")
Match = Literal["equals", "number", "json", "contains", "not_contains", "regex", "tool_called"]


def _problem(field: str, message: str) -> PydanticCustomError:
    return PydanticCustomError("criterion", "{message}", {"field": field, "message": message})


class Criterion(Input):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    kind: str
    weight: float = Field(default=1, gt=0, le=1000)
    pass_mark: float = Field(default=0.5, ge=0, le=1)
    must_pass: bool | None = Field(default=None, description="Any failure of it misses the gate")

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def kind_label(self) -> str:
        return KINDS[self.kind]

    @property
    def needs_expected_answer(self) -> bool:
        return False

    @property
    def needs_tool_calls(self) -> bool:
        return False


class ExactMatch(Criterion):
    kind: Literal["exact_match"] = "exact_match"
    match: Match = "equals"
    text: str | None = Field(default=None, max_length=10_000)
    tool: str | None = Field(default=None, max_length=200)
    ignore_case: bool = False

    @model_validator(mode="after")
    def has_what_its_match_needs(self) -> Self:
        needed = None if self.needs_expected_answer else "text"
        needed = "tool" if self.match == "tool_called" else needed
        for field in ("text", "tool"):
            if field == needed and not getattr(self, field):
                raise _problem(field, f"The match {self.match} needs a {field}.")
            if field != needed and getattr(self, field):
                raise _problem(field, f"The match {self.match} takes no {field}.")
        if self.match == "regex":
            try:
                regex.compile(self.text or "")
            except (regex.error, RecursionError, OverflowError) as error:
                raise _problem("text", f"This is not a regular expression: {error}.") from None
        return self

    @property
    def needs_expected_answer(self) -> bool:
        return self.match in ("equals", "number", "json")

    @property
    def needs_tool_calls(self) -> bool:
        return self.match == "tool_called"

    @property
    def summary(self) -> str:
        subject = self.text or self.tool
        case = ", in any letter case" if self.ignore_case else ""
        return MATCHES[self.match] + (f": {subject}" if subject else "") + case


class Judge(Criterion):
    instructions: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)
    ]
    output: Literal["score", "pass_fail"] = "score"
    model: str | None = Field(default=None, max_length=300)

    def fingerprint(self, judge_model: str) -> str:
        """The same for two judges that give the same verdicts, whatever their names and weights."""
        plain = {"name": "", "weight": 1.0, "must_pass": None, "model": self.model or judge_model}
        plain |= {"pass_mark": 0.5} if self.output == "pass_fail" else {}
        return self.model_copy(update=plain).digest()

    @property
    def summary(self) -> str:
        return self.instructions


class LlmJudge(Judge):
    kind: Literal["llm_judge"] = "llm_judge"


class AgentJudge(Judge):
    kind: Literal["agent_judge"] = "agent_judge"
    max_steps: int = Field(default=20, ge=2, le=100)


class CodeVerifier(Criterion):
    kind: Literal["code_verifier"] = "code_verifier"
    code: str = Field(max_length=100_000)
    seconds: float = Field(default=10, gt=0, le=120)

    @model_validator(mode="after")
    def defines_check(self) -> Self:
        try:
            names = symtable(self.code, "criterion", "exec").get_identifiers()
        except SyntaxError as error:
            raise _problem("code", f"Line {error.lineno or 1}: {error.msg}.") from None
        except (ValueError, RecursionError, MemoryError):
            raise _problem("code", "This cannot be read as Python.") from None
        if "check" not in names:
            raise _problem("code", "Define a function check(answer, task).")
        return self

    @property
    def needs_tool_calls(self) -> bool:
        return "tool_calls" in self.code

    @property
    def summary(self) -> str:
        return self.code


Definition = Annotated[
    ExactMatch | LlmJudge | AgentJudge | CodeVerifier, Field(discriminator="kind")
]
_adapter: TypeAdapter[Definition] = TypeAdapter(Definition)

FALLBACK_EQUALS = ExactMatch(name="Equals the expected answer")
FALLBACK_JUDGE = LlmJudge(
    name="Agrees with the expected answer",
    instructions=(
        "Pass the answer if it reaches the same conclusion as the expected answer and contradicts "
        "none of its facts. Wording, format and extra correct detail do not matter."
    ),
    output="pass_fail",
)


def parse_definition(stored: Any) -> Definition:
    try:
        return _adapter.validate_python(stored)
    except SchemaError as error:
        problems = {
            str(each.get("ctx", {}).get("field") or (each["loc"] or ["kind"])[-1]): each["msg"]
            for each in error.errors()
        }
        raise ValidationError(dict(problems)) from None


def parse_definitions(stored: Iterable[Any]) -> list[Definition]:
    return [parse_definition(each) for each in stored]


def name_key(name: str) -> str:
    return name.strip().casefold()


def as_stored(definitions: Iterable[Definition]) -> list[dict[str, Any]]:
    """A set of criteria as JSON. Results are grouped by name, so no two may share one."""
    by_name: dict[str, Definition] = {}
    for definition in definitions:
        if by_name.setdefault(name_key(definition.name), definition) is not definition:
            raise ValidationError({"name": f"Two criteria are named “{definition.name}”."})
    if len(by_name) > MOST_CRITERIA:
        raise ValidationError(f"A set holds at most {MOST_CRITERIA} criteria.")
    return [definition.as_json() for definition in by_name.values()]
