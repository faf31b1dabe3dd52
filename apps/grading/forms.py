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
    "instructions": "kind=llm_judge,agent_judge",
    "output": "kind=llm_judge,agent_judge",
    "model": "kind=llm_judge,agent_judge",
    "maxSteps": "kind=agent_judge",
    "code": "kind=code_verifier",
    "seconds": "kind=code_verifier",
    "passMark": "kind=llm_judge,agent_judge,code_verifier",
}
EXAMPLE_CODE = """\
def check(answer, task):
    assert answer.strip(), "The answer is empty."
    wanted = (task.expected or "").lower().split()
    missing = [word for word in wanted if word not in answer.lower()]
    if missing:
        score = 1 - len(missing) / len(wanted)
        return score, "Lacks: " + " ".join(missing)
    return True, "Has every word of the expected answer."
"""


class CriterionForm(forms.Form):
    """Its fields are named as in a criteria file, so that a refusal lands on the right one."""

    name = forms.CharField(max_length=100)
    kind = forms.ChoiceField(choices=KINDS)
    match = forms.ChoiceField(label="Passes when the answer", choices=MATCHES, required=False)
    text = TextAsTyped(rows=2, required=False)
    tool = forms.CharField(required=False)
    ignoreCase = forms.BooleanField(label="Ignore letter case", required=False)
    instructions = TextAsTyped(
        rows=8,
        required=False,
        help_text="Say what a good answer does. The judge also sees the expected answer. "
        "An agent judge can open the task's files too, and run Python over them.",
    )
    code = TextAsTyped(
        rows=14,
        required=False,
        initial=EXAMPLE_CODE,
        help_text="check returns a bool or a score, alone or with a reason; a failed assert is a "
        "fail. task has prompt, expected, context, metadata and tool_calls, and input_files, "
        "expected_files and output_files as name → Path. openpyxl and pypdf can be imported.",
    )
    seconds = forms.FloatField(label="Time limit (s)", initial=10, required=False)
    output = forms.ChoiceField(
        choices=[("score", "A score from 0 to 1"), ("pass_fail", "Pass or fail")], required=False
    )
    passMark = forms.FloatField(
        label="Pass mark",
        initial=0.5,
        required=False,
        help_text="The lowest score that passes. A plain pass or fail needs none.",
    )
    maxSteps = forms.IntegerField(
        label="Most steps", initial=20, required=False, help_text="Model calls for one answer."
    )
    model = forms.CharField(
        required=False, help_text="As provider:model. Blank for the evaluation's judge model."
    )
    weight = forms.FloatField(initial=1, required=False, help_text="Its share of the mean score.")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, condition in SHOWN_WHEN.items():
            self.fields[name].widget.attrs["data-when"] = condition
        self.fields["code"].widget.attrs |= {"class": "mono", "spellcheck": "false", "wrap": "off"}

    def definition(self) -> Definition:
        values = {name: self.cleaned_data[name] for name in CriterionForm.base_fields}
        # A monitor's form lacks it. Unticked is unset, so that the criterion stays the same.
        values["mustPass"] = self.cleaned_data.get("mustPass") or None
        return parse_definition(
            {name: v for name, v in values.items() if v not in (None, "") and self._is_shown(name)}
        )

    def _is_shown(self, name: str) -> bool:
        conditions = (each.split("=") for each in SHOWN_WHEN.get(name, "").split())
        return all(self.cleaned_data[field] in wanted.split(",") for field, wanted in conditions)


class GatingCriterionForm(CriterionForm):
    mustPass = forms.BooleanField(
        label="Must pass", required=False, help_text="Any failure of it misses the release gate."
    )


class SharableCriterionForm(GatingCriterionForm):
    share = forms.BooleanField(
        label="Share in the library",
        required=False,
        help_text="Everyone in the organization can then start from a copy of it.",
    )
