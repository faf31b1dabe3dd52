"""The scorecard builder's forms."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Q
from django.http import QueryDict
from pydantic import ValidationError as SchemaError

from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.agents.models import Skill
from apps.core.forms import NamedChoices, TextAsTyped
from apps.feedback import scorecards
from apps.feedback.models import Scorecard
from apps.feedback.question_keys import MOST_QUESTIONS, EditedQuestion, about_question
from apps.feedback.questions import KINDS, LONGEST_LINE, Option, Question
from apps.feedback.rating_form import RatingForm

SCOPES = {
    "workspace": "This workspace",
    "skills": "Some of its skills",
    "organization": "The whole organization",
}
SCORED = re.compile(r"(.*)=\s*(-?(?:\d*[.,])?\d+(?:e-?\d+)?)?")
# The kinds of question that each field is shown for.
SHOWN_FOR = {
    "good_answer": "yes_no",
    "steps": "scale",
    "choices": "one,many",
    "is_correction": "text",
    "weight": "yes_no,scale,one,many",
}
PROBLEMS = {
    "label": f"Each option needs 1 to {LONGEST_LINE} characters.",
    "score": "A choice's score runs from 0 to 1. If the number is part of its text, end with =.",
}


def read_choice(line: str) -> dict[str, Any]:
    """`Wrong amount = 0` has a score. A bare `=` at the end says that the line has none."""
    if not (match := SCORED.fullmatch(line.strip())):
        return {"label": line, "score": None}
    return {"label": match[1], "score": match[2] and float(match[2].replace(",", "."))}


def write_choice(option: Option) -> str:
    if option.score is not None:
        return f"{option.label} = {str(option.score).removesuffix('.0')}"
    return f"{option.label} =" if SCORED.fullmatch(option.label) else option.label


class QuestionForm(forms.Form):
    use_required_attribute = False

    key = forms.CharField(required=False, max_length=20, widget=forms.HiddenInput)
    text = forms.CharField(
        max_length=LONGEST_LINE, error_messages={"required": "Write the question."}
    )
    kind = forms.ChoiceField(choices=KINDS)
    good_answer = forms.ChoiceField(choices={"yes": "Yes", "no": "No"}, required=False)
    weight = forms.FloatField(min_value=0, max_value=1000, required=False)
    steps = TextAsTyped(required=False, help_text="What each step means, one a line, worst first.")
    choices = TextAsTyped(
        required=False, help_text="One a line. To score one from 0 to 1: Wrong amount = 0"
    )
    required = forms.BooleanField(required=False)
    is_correction = forms.BooleanField(label="Holds the corrected answer", required=False)
    only_wording_changed = forms.BooleanField(
        label="Only the wording changed",
        required=False,
        help_text="Keeps its results and judges. Otherwise, an edited question starts afresh.",
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, kinds in SHOWN_FOR.items():
            self.fields[name].widget.attrs["data-when"] = f"{self.add_prefix('kind')}={kinds}"

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        kind = given["kind"]
        typed = {"scale": given["steps"], "one": given["choices"], "many": given["choices"]}
        lines = [line for line in typed.get(kind, "").splitlines() if line.strip()]
        fields = {name: given[name] for name in ("key", "kind", "text", "required")} | {
            "options": [
                {"label": line} if kind == "scale" else read_choice(line) for line in lines
            ],
            "weight": 1 if given["weight"] is None else given["weight"],
            "good_answer": kind != "yes_no" or given["good_answer"] != "no",
            "is_correction": kind == "text" and given["is_correction"],
            "only_wording_changed": given["only_wording_changed"],
        }
        try:
            self.question = EditedQuestion.model_validate(fields)
        except SchemaError as error:
            first = error.errors()[0]
            known = PROBLEMS.get(str(first["loc"][-1])) if first["loc"] else None
            raise ValidationError(known or first["msg"].removeprefix("Value error, ")) from None

    def problem(self, number: int) -> str:
        name, messages = next(iter(self.errors.items()))
        where = f"{self[name].label}: " if name in self.fields and name != "text" else ""
        return about_question(number, self["text"].value() or "", f"{where}{messages[0]}")


def _as_typed(question: Question) -> dict[str, Any]:
    is_scale = question.kind == "scale"
    return question.model_dump(by_alias=False) | {
        "good_answer": "yes" if question.good_answer else "no",
        "weight": str(question.weight).removesuffix(".0"),
        "steps": "\n".join(each.label for each in question.options if is_scale),
        "choices": "\n".join(write_choice(each) for each in question.options if not is_scale),
    }


def _blank(slot: int) -> QuestionForm:
    return QuestionForm(prefix=f"q{slot}", initial={"required": True, "weight": 1})


class ScorecardForm(forms.Form):
    """Each question has a slot, which names its fields and stays the same as it moves."""

    name = forms.CharField(max_length=scorecards.LONGEST_NAME)
    description = TextAsTyped(rows=2, max_length=scorecards.LONGEST_DESCRIPTION, required=False)
    scope = forms.ChoiceField(label="For answers of")
    skills = NamedChoices(Skill.objects.none(), required=False)
    revision = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(
        self,
        data: QueryDict | None,
        *,
        actor: Actor,
        workspace: Workspace,
        scorecard: Scorecard | None,
        **options: Any,
    ) -> None:
        super().__init__(data, **options)
        self.workspace = workspace
        own = [each.id for each in scorecard.skills.all()] if scorecard else []
        skills = Skill.objects.within(workspace).filter(Q(archived_at=None) | Q(id__in=own))
        self.fields["skills"].queryset = skills.order_by("name")  # type: ignore[attr-defined]
        self.fields["skills"].widget.attrs["data-when"] = "scope=skills"
        self.fields["scope"].choices = [  # type: ignore[attr-defined]
            each
            for each in SCOPES.items()
            if each[0] != "organization" or scorecards.may_share(actor)
        ]
        if scorecard:
            self.initial = {
                "name": scorecard.name,
                "description": scorecard.description,
                "scope": scorecards.scope_of(scorecard),
                "skills": own,
                "revision": scorecards.revision_of(scorecard),
            }
        if data is not None:
            slots = [each for each in data.getlist("slot") if re.fullmatch(r"q[0-9]{1,6}", each)]
            self.questions = [QuestionForm(data, prefix=each) for each in dict.fromkeys(slots)]
        elif scorecard:
            self.questions = [
                QuestionForm(prefix=f"q{slot}", initial=_as_typed(each))
                for slot, each in enumerate(scorecard.latest.questions)
            ]
        else:
            self.questions = [_blank(0)]

    @property
    def is_full(self) -> bool:
        return len(self.questions) >= MOST_QUESTIONS

    def rearrange(self, step: str) -> None:
        """Takes `add`, or `up`, `down` or `remove` and a slot, as in `up:q2`."""
        # Unbound, so that a question still being written is not marked as wrong.
        rows = self.questions = [
            QuestionForm(prefix=each.prefix, initial={field.name: field.data for field in each})
            for each in self.questions
        ]
        action, _, slot = step.partition(":")
        slots = [str(each.prefix) for each in rows]
        if action == "add" and not self.is_full:
            rows.append(_blank(max((int(each[1:]) for each in slots), default=0) + 1))
            rows[-1].fields["text"].widget.attrs["autofocus"] = True
        elif slot in slots:
            place = slots.index(slot)
            row = rows.pop(place)
            if action != "remove":
                rows.insert(max(place - 1, 0) if action == "up" else place + 1, row)
            elif rows:
                rows[min(place, len(rows) - 1)].fields["text"].widget.attrs["autofocus"] = True

    def question_problems(self) -> list[str]:
        rows = enumerate(self.questions, start=1)
        return [each.problem(number) for number, each in rows if each.errors]

    def preview(self, saved: Scorecard | None) -> RatingForm:
        """Of the questions that are complete so far."""
        if not self.is_bound:
            return RatingForm(saved.latest.questions if saved else [], prefix="preview")
        complete = [each for each in self.questions if each.is_valid()]
        questions = [each.question.model_copy(update={"key": each.prefix}) for each in complete]
        return RatingForm(questions, prefix="preview")

    def clean(self) -> None:
        if problems := self.question_problems():
            raise ValidationError(problems)

    def changes(self) -> scorecards.Changes:
        given = self.cleaned_data
        return scorecards.Changes(
            name=given["name"],
            description=given["description"].strip(),
            audience=scorecards.Audience.of(given["scope"], self.workspace, list(given["skills"])),
            questions=[each.question for each in self.questions],
        )

    def warn_of(self, conflict: scorecards.EditConflictError, revision: str) -> None:
        """Once told, the editor may replace the other's changes."""
        advice = "Look at it in another tab. Saving again replaces their changes with yours."
        self.add_error(None, f"{conflict.message} {advice}")
        typed = self.data.copy()  # type: ignore[attr-defined]
        typed["revision"] = revision
        self.data = typed
