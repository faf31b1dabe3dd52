from typing import Any
from uuid import UUID

from django import forms
from django.db.models import QuerySet

from apps.core.forms import NamedChoice, TextAsTyped
from apps.overview.workflows.samples import LARGEST_SIZE, USUAL_SIZE
from apps.traces import selectors
from apps.traces.filters import TraceFilter
from apps.traces.periods import PRESETS, Period
from apps.traces.reach import Reach
from apps.workflows.models import Workflow
from apps.workflows.taxonomy import LONGEST_NAME, LONGEST_TEXT, Description

RULES = {"agents": "agent", "skills": "skill"}


class Ticked(forms.TypedMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def valid_value(self, value: str) -> bool:
        """What was offered came from the latest traces, which have moved on since."""
        return True


class WorkflowForm(forms.Form):
    name = forms.CharField(max_length=LONGEST_NAME)
    description = TextAsTyped(rows=2, max_length=LONGEST_TEXT, required=False)
    examples = TextAsTyped(
        rows=8,
        required=False,
        help_text="What users say, one on each line. Chats that mean the same are filed here. "
        "About ten work well.",
    )
    agents = Ticked(label="Also file every chat of these agents", required=False)
    skills = Ticked(label="Also file every chat that uses these skills", required=False)

    def __init__(self, data: Any, *, reach: Reach, workflow: Workflow | None) -> None:
        now = Description.of(workflow) if workflow else Description("")
        super().__init__(data, initial=vars(now) | {"examples": "\n".join(now.examples)})
        lately = TraceFilter(reach, Period.named("90d"))
        recent = selectors.recent_facets(lately)
        for name, facet in RULES.items():
            used = [value for value, _ in selectors.options_of(lately, facet) or ()]
            seen = sorted({*getattr(now, name), *used, *recent.get(facet, ())})
            self.fields[name].choices = [(each, each) for each in seen]  # type: ignore[attr-defined]
            if not seen:
                del self.fields[name]

    def wanted(self) -> Description:
        examples = self.cleaned_data["examples"].split("\n")
        return Description(**self.cleaned_data | {"examples": examples})


class ChoiceForm(forms.Form):
    workflow = NamedChoice(None, empty_label="Choose a workflow")

    def __init__(self, data: Any, *, among: QuerySet[Workflow]) -> None:
        super().__init__(data)
        self.fields["workflow"].queryset = among.order_by("name")  # type: ignore[attr-defined]


class TickedChatsForm(forms.Form):
    session = Ticked(coerce=UUID)


class SampleForm(forms.Form):
    name = forms.CharField(label="Dataset name", max_length=200)
    size = forms.IntegerField(
        label="Tasks, at most", min_value=1, max_value=LARGEST_SIZE, initial=USUAL_SIZE
    )
    period = forms.ChoiceField(label="From chats of", choices=PRESETS, initial="90d")
