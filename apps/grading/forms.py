from typing import Any

from django import forms

from apps.core.forms import TextAsTyped
from apps.grading.definitions import KINDS, MATCHES, Definition, parse_definition

# The page shows a field only under these conditions, and only then is it part of the definition.
SHOWN_WHEN = {
    "match": "kind=exact_match",
    "text": "kind=exact_match match=contains,not_contains,regex",
    "tool": "kind=exact_match match=tool_called",
    "ignoreCase": "kind=exact_match match=equals,contains,not_contains,regex",
    "instructions": "kind=llm_judge",
    "output": "kind=llm_judge",
    "model": "kind=llm_judge",
    "passMark": "kind=llm_judge output=score",
}


class CriterionForm(forms.Form):
    """Its fields are named as in a criteria file, so that a refusal lands on the right one."""

    name = forms.CharField(max_length=100)
    kind = forms.ChoiceField(choices=KINDS)
    match = forms.ChoiceField(label="Passes when the answer", choices=MATCHES, required=False)
    text = TextAsTyped(rows=2, required=False)
    tool = forms.CharField(required=False)
    ignoreCase = forms.BooleanField(label="Ignore letter case", required=False)
    instructions = TextAsTyped(
        rows=5,
        required=False,
        help_text="Say what a good answer does. The judge also sees the expected answer.",
    )
    output = forms.ChoiceField(
        choices=[("score", "A score from 0 to 1"), ("pass_fail", "Pass or fail")], required=False
    )
    passMark = forms.FloatField(label="Pass mark", initial=0.5, required=False)
    model = forms.CharField(
        required=False, help_text="As provider:model. Blank for the evaluation's judge model."
    )
    weight = forms.FloatField(initial=1, required=False, help_text="Its share of the mean score.")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, condition in SHOWN_WHEN.items():
            self.fields[name].widget.attrs["data-when"] = condition

    def definition(self) -> Definition:
        values = self.cleaned_data
        return parse_definition(
            {name: v for name, v in values.items() if v not in (None, "") and self._is_shown(name)}
        )

    def _is_shown(self, name: str) -> bool:
        conditions = (each.split("=") for each in SHOWN_WHEN.get(name, "").split())
        return all(self.cleaned_data[field] in wanted.split(",") for field, wanted in conditions)
