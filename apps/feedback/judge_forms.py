from typing import Any

from django import forms

from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.core.forms import TextAsTyped
from apps.core.text import excerpt
from apps.datasets.selectors import datasets
from apps.feedback import selectors
from apps.feedback.calibration import passing_answers, scored_questions, steps_of
from apps.feedback.corrected_rates import judges_in
from apps.feedback.models import Scorecard
from apps.feedback.tuning import Edit, Tie, judges_of
from apps.grading import library
from apps.grading.forms import CriterionForm
from apps.grading.library import AnyJudge
from apps.runs.models import Run


class TieForm(forms.Form):
    """A question with more than two scores has a field of its own, shown while it is chosen."""

    judge = forms.ChoiceField()
    question = forms.ChoiceField(help_text="Where reviewers say what the judge should have said.")
    model = forms.CharField(
        label="Judge model",
        max_length=300,
        required=False,
        help_text="As provider:model, unless the judge names its own. With another model it is "
        "another judge, so name the one that your evaluations use.",
    )

    def __init__(
        self, *args: Any, actor: Actor, workspace: Workspace, run: Run | None, **options: Any
    ) -> None:
        super().__init__(*args, **options)
        self.judges: dict[str, AnyJudge] = {}
        self.questions: dict[str, tuple[Scorecard, str]] = {}
        groups = _judges(actor, workspace, run)
        self.fields["judge"].choices = [  # type: ignore[attr-defined]
            (name, choices) for name, judges in groups if (choices := self._offer(judges))
        ]
        scorecards = selectors.scorecards(actor, [workspace]).filter(is_active=True)
        self.fields["question"].choices = [  # type: ignore[attr-defined]
            (each.name, choices)
            for each in scorecards.order_by("name")
            if (choices := self._ask(each))
        ]
        self.fields["model"] = self.fields.pop("model")

    def _offer(self, judges: list[AnyJudge]) -> list[tuple[str, str]]:
        new = {each.digest(): each for each in judges if each.digest() not in self.judges}
        self.judges |= new
        return [(key, each.name) for key, each in new.items()]

    def _ask(self, scorecard: Scorecard) -> list[tuple[str, str]]:
        choices = []
        for question in scored_questions(scorecard):
            name = f"{scorecard.id.hex}-{question.key.encode().hex()}"
            self.questions[name] = (scorecard, question.key)
            choices.append((name, excerpt(question.text)))
            if question.kind != "yes_no":
                marks = list(steps_of(question))[1:]
                self.fields[name] = forms.TypedChoiceField(
                    label="Reviewers pass an answer with",
                    choices=[(repr(mark), passing_answers(question, mark)) for mark in marks],
                    initial=repr(next((mark for mark in marks if mark > 0.5), marks[-1])),
                    coerce=float,
                    required=False,
                    widget=forms.Select({"data-when": f"question={name}"}),
                )
        return choices

    def tie(self) -> Tie:
        given = self.cleaned_data
        pass_from = given.get(given["question"]) or 0.5
        scorecard, key = self.questions[given["question"]]
        return Tie(self.judges[given["judge"]], scorecard, key, pass_from, given["model"])


def _judges(
    actor: Actor, workspace: Workspace, run: Run | None
) -> list[tuple[str, list[AnyJudge]]]:
    shared = library.judges(actor.organization)
    graded = [copies[0] for copies in judges_in(run).values()] if run else []
    return [
        ("In the run", graded),
        ("Library", [judge for entry, judge in shared if entry.shared]),
        *((f"In {e.name}", judges_of(e)) for e in datasets(workspace).order_by("name")),
        ("Built in", [judge for entry, judge in shared if not entry.shared]),
    ]


class EditForm(forms.Form):
    """Its fields are named as in a criteria file, so that a refusal lands on the right one."""

    instructions = TextAsTyped(rows=14)
    output = CriterionForm.base_fields["output"]
    passMark = forms.FloatField(
        label="Pass mark",
        required=False,
        widget=forms.NumberInput({"data-when": "output=score", "step": "any"}),
    )
    model = forms.CharField(required=False)

    def edit(self) -> Edit:
        return Edit.model_validate({k: v for k, v in self.cleaned_data.items() if v != ""})
