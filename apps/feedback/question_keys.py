"""Which earlier question, if any, each edited question is. Its key says so."""

from collections.abc import Sequence
from itertools import chain, count

from django.core.exceptions import ValidationError
from pydantic import Field

from apps.core.text import excerpt
from apps.feedback.questions import Question

MOST_QUESTIONS = 50


class EditedQuestion(Question):
    only_wording_changed: bool = Field(default=False, description="It keeps its `key` and results")


def about_question(number: int, text: str, problem: str) -> str:
    named = f", “{excerpt(text, 50)}”" if text.strip() else ""
    return f"Question {number}{named}: {problem}"


def with_keys(edited: Sequence[EditedQuestion], earlier: Sequence[Question]) -> list[Question]:
    """`earlier` holds every version's questions, the newest version's first."""
    by_key = {each.key: each for each in reversed(earlier)}
    if problems := _problems(edited, by_key):
        raise ValidationError(problems)
    keys = {index: each.key for index, each in enumerate(edited) if each.only_wording_changed}
    unkeyed = {each.meaning(): index for index, each in enumerate(edited) if index not in keys}
    # After a rewording two meanings share a key. If both are asked, the newer one has it.
    for old in earlier:
        if old.key not in keys.values() and (index := unkeyed.pop(old.meaning(), None)) is not None:
            keys[index] = old.key
    for meaning, index in unkeyed.items():
        names = chain([f"q{meaning}"], (f"q{meaning}_{number}" for number in count(2)))
        keys[index] = next(name for name in names if name not in by_key)
    return [
        Question(key=keys[index], **each.model_dump(exclude={"key", "only_wording_changed"}))
        for index, each in enumerate(edited)
    ]


def _problems(edited: Sequence[EditedQuestion], by_key: dict[str, Question]) -> list[str]:
    if not 1 <= len(edited) <= MOST_QUESTIONS:
        return [f"A scorecard has 1 to {MOST_QUESTIONS} questions."]
    problems = []
    for index, question in enumerate(edited):
        problem = _clash(question, edited[:index])
        if not problem and question.only_wording_changed:
            problem = _beyond_wording(question, by_key.get(question.key))
        if problem:
            problems.append(about_question(index + 1, question.text, problem))
    return problems


def _clash(question: EditedQuestion, above: Sequence[EditedQuestion]) -> str:
    for number, other in enumerate(above, start=1):
        if other.text.casefold() == question.text.casefold():
            return f"Question {number} has the same text."
        if other.is_correction and question.is_correction:
            return f"Question {number} is already the corrected answer."
        if (
            other.only_wording_changed
            and question.only_wording_changed
            and other.key == question.key
        ):
            return f"Question {number} already rewords the same question."
    return ""


def _beyond_wording(new: Question, old: Question | None) -> str:
    if old is None:
        return "Its key names no earlier question, so there is none to reword."
    places = {each.label.casefold(): place for place, each in enumerate(old.options)}
    # Ratings hold an option's place, so moving one would change what they say.
    is_moved = any(
        places.get(each.label.casefold(), place) != place for place, each in enumerate(new.options)
    )
    changes = {
        "kind": new.kind != old.kind,
        "number of options": len(new.options) != len(old.options),
        "good answer": new.good_answer != old.good_answer,
        "order of options": is_moved,
    }
    changed = next((name for name, differs in changes.items() if differs), None)
    return f"Its {changed} changed, which is more than wording." if changed else ""
