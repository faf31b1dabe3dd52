from typing import Any

from django import forms
from django.db.models import QuerySet

from apps.accounts.models import User, Workspace
from apps.core.forms import NamedChoice, NamedChoices
from apps.datasets.selectors import datasets
from apps.feedback import queues, selectors
from apps.feedback.filling import MOST_AT_ONCE
from apps.feedback.models import Scorecard


class Reviewers(NamedChoices):
    def label_from_instance(self, obj: User) -> str:
        return obj.email


class QueueForm(forms.Form):
    name = forms.CharField(max_length=100)
    scorecard = NamedChoice(None, empty_label=None)
    reviewers = Reviewers(
        None,
        required=False,
        help_text="Members whose role may review. They need no other access to see its answers.",
    )
    ratings_needed = forms.IntegerField(
        label="Ratings for each answer",
        initial=1,
        min_value=1,
        max_value=queues.MOST_RATINGS_NEEDED,
        help_text="With two or more, you can see how far reviewers agree.",
    )
    dataset = NamedChoice(
        None,
        label="Dataset for corrected answers",
        required=False,
        empty_label="None",
        help_text="What a reviewer says it should have answered becomes a task in its draft.",
    )

    def __init__(
        self,
        *args: Any,
        workspace: Workspace,
        scorecards: QuerySet[Scorecard] | None,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        fields: dict[str, Any] = self.fields
        fields["reviewers"].queryset = queues.possible_reviewers(workspace)
        fields["dataset"].queryset = datasets(workspace).order_by("name")
        if scorecards is None:
            del fields["scorecard"]
        else:
            fields["scorecard"].queryset = scorecards

    def setup(self) -> queues.Setup:
        return queues.Setup(**{k: v for k, v in self.cleaned_data.items() if k != "scorecard"})


class SendForm(forms.Form):
    queue = NamedChoice(None, empty_label=None)

    def __init__(self, *args: Any, workspace: Workspace, **options: Any) -> None:
        super().__init__(*args, **options)
        field: Any = self.fields["queue"]
        field.queryset = selectors.queues(workspace).order_by("-id")


class SendRunForm(SendForm):
    which = forms.ChoiceField(
        choices={"random": "A random sample", "failed": "Only answers that failed"},
        initial="random",
        widget=forms.RadioSelect,
        help_text="Only a random sample can correct a judge's pass rate.",
    )
    count = forms.IntegerField(
        label="How many",
        initial=100,
        required=False,
        min_value=1,
        max_value=MOST_AT_ONCE,
        help_text="Blank for all of them.",
    )


class SendFilterForm(SendForm):
    percent = forms.FloatField(
        label="Sample rate (%)",
        initial=100,
        min_value=0.001,
        max_value=100,
        help_text="The share of the matching answers to take, at random.",
    )
    keep_adding = forms.BooleanField(
        label="Keep adding new answers that match",
        required=False,
        help_text="In place of any filter that the queue follows now.",
    )


class SendSessionsForm(SendForm):
    turns = forms.ChoiceField(
        label="Of each session",
        choices={"last": "The last answer", "all": "Every answer"},
        initial="last",
        widget=forms.RadioSelect,
    )
