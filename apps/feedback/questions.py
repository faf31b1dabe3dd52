"""A scorecard's questions, and what their answers are worth."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from apps.core.api import Input

KINDS = {
    "yes_no": "Yes or no",
    "scale": "Scale",
    "one": "One choice",
    "many": "Many choices",
    "text": "Text",
}
MOST_STEPS = 10
MOST_CHOICES = 20
LONGEST_LINE = 300
Line = Annotated[
    str,
    StringConstraints(min_length=1, max_length=LONGEST_LINE),
    BeforeValidator(lambda text: " ".join(text.split()) if isinstance(text, str) else text),
]


class Option(Input):
    label: Line = Field(description="A choice, or what a scale's step means")
    score: float | None = Field(default=None, ge=0, le=1, description="For choices only")


class Question(Input):
    key: str = Field(default="", max_length=20, description="Kept while its meaning is")
    kind: Literal["yes_no", "scale", "one", "many", "text"]
    text: Line
    options: list[Option] = Field(default=[], description="A scale's go from worst to best")
    required: bool = True
    weight: float = Field(default=1, ge=0, le=1000)
    good_answer: bool = Field(default=True, description="Of a yes or no")
    is_correction: bool = Field(default=False, description="The text is what it should have said")

    @model_validator(mode="after")
    def fits_its_kind(self) -> Self:
        labels = {each.label.casefold() for each in self.options}
        most = MOST_STEPS if self.kind == "scale" else MOST_CHOICES
        if self.kind in ("yes_no", "text"):
            if self.options:
                raise ValueError("This kind of question takes no options.")
        elif not 2 <= len(self.options) <= most:
            raise ValueError(f"Give 2 to {most} {'steps' if self.kind == 'scale' else 'choices'}.")
        elif len(labels) < len(self.options):
            raise ValueError("Two options are the same.")
        if self.kind == "scale" and any(each.score is not None for each in self.options):
            raise ValueError("A scale's steps take no scores: they run evenly from 0 to 1.")
        if self.is_correction and self.kind != "text":
            raise ValueError("Only a text question can hold the corrected answer.")
        if not self.good_answer and self.kind != "yes_no":
            raise ValueError("Only a yes or no question has a good answer.")
        return self

    @property
    def kind_label(self) -> str:
        return KINDS[self.kind]

    def meaning(self) -> str:
        """The same for two questions whose answers say the same."""
        said = self.model_dump_json(include={"kind", "text", "options", "good_answer"})
        return hashlib.sha256(said.encode()).hexdigest()[:12]

    @property
    def choices(self) -> list[tuple[bool | int, str]]:
        """Each value that an answer may hold, with its short name."""
        if self.kind == "yes_no":
            return [(True, "Yes"), (False, "No")]
        if self.kind == "scale":
            return [(index, str(index + 1)) for index in range(len(self.options))]
        return [(index, each.label) for index, each in enumerate(self.options)]

    def score_of(self, answer: Any) -> float | None:
        """From 0 to 1. Of many choices the lowest counts, and no tick at all is flawless."""
        if answer is None or self.kind == "text":
            return None
        if self.kind == "yes_no":
            return float(answer == self.good_answer)
        if answer == []:
            return 1.0 if any(each.score is not None for each in self.options) else None
        if self.kind == "scale":
            return float(answer / (len(self.options) - 1))
        scores = (
            self.options[each].score for each in (answer if self.kind == "many" else [answer])
        )
        return min((each for each in scores if each is not None), default=None)

    def in_words(self, answer: Any) -> str:
        if answer is None or self.kind == "text":
            return answer or ""
        names = dict(self.choices)
        return ", ".join(names[each] for each in (answer if self.kind == "many" else [answer]))


def weighted_score(questions: Sequence[Question], answers: Mapping[str, Any]) -> float | None:
    scores = [(each.weight, each.score_of(answers.get(each.key))) for each in questions]
    known = [(weight, score) for weight, score in scores if weight and score is not None]
    total = sum(weight for weight, _ in known)
    return sum(weight * score for weight, score in known) / total if known else None
