from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from django.forms import BoundField

from apps.core.forms import TextAsTyped
from apps.feedback.questions import Question

LONGEST_TEXT = 100_000
REFUSALS = {
    "required": "This question needs an answer.",
    "invalid_choice": "This is not one of the question's options.",
}


class RatingForm(forms.Form):
    """A scorecard, for a reviewer to fill in. Fields are named by the questions' keys."""

    template_name = "feedback/rating_form.html"
    use_required_attribute = False

    def __init__(self, questions: Sequence[Question], *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.questions = questions
        self.fields = {each.key: _field(each) for each in questions}

    def rows(self) -> list[tuple[Question, BoundField]]:
        return [(each, self[each.key]) for each in self.questions]

    def answers(self) -> Mapping[str, Any]:
        """No tick among many choices is an answer: none of them applies."""
        given = ((each.key, self.cleaned_data[each.key]) for each in self.questions)
        return {
            key: sorted(set(value)) if isinstance(value, list) else value
            for key, value in given
            if value is not None and (not isinstance(value, str) or value.strip())
        }


def _field(question: Question) -> forms.Field:
    options: dict[str, Any] = {"required": question.required, "error_messages": REFUSALS}
    if question.kind == "text":
        not_blank = forms.RegexField(r"\S", error_messages={"invalid": REFUSALS["required"]})
        checks = [not_blank.run_validators] if question.required else []
        return TextAsTyped(rows=3, max_length=LONGEST_TEXT, validators=checks, **options)
    options |= {
        "choices": question.choices,
        "coerce": {str(value): value for value, _ in question.choices}.__getitem__,
    }
    if question.kind == "many":
        return forms.TypedMultipleChoiceField(widget=forms.CheckboxSelectMultiple, **options)
    return forms.TypedChoiceField(widget=forms.RadioSelect, empty_value=None, **options)
