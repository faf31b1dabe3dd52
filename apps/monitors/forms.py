from collections.abc import Iterator, Sequence
from secrets import token_hex
from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import QueryDict

from apps.core.forms import DateField, errors_on
from apps.feedback.filling import MOST_AT_ONCE
from apps.feedback.queue_forms import SendForm
from apps.grading.definitions import KINDS, MOST_CRITERIA, Definition
from apps.grading.forms import CriterionForm
from apps.monitors import schemas
from apps.monitors.models import Target

EXAMPLE_CODE = """\
def check(answer, task):
    assert answer.strip(), "The answer is empty."
    return len(answer) < 2000, f"It has {len(answer)} characters."
"""


class Row(forms.Form):
    """One of a monitor's targets or criteria. The page adds and removes them freely."""

    role: str

    def __init__(self, data: QueryDict | None = None, key: str = "", **options: Any) -> None:
        super().__init__(data, prefix=key or f"row{token_hex(4)}", **options)
        for field in self.fields.values():
            if conditions := field.widget.attrs.get("data-when"):
                field.widget.attrs["data-when"] = " ".join(map(self.add_prefix, conditions.split()))

    def value(self) -> Any:
        raise NotImplementedError


def _suggested(name: str, **attributes: str) -> forms.CharField:
    """The page lists the names that it knows, and any other can be typed."""
    widget = forms.TextInput({"list": f"known-{name}", "autocomplete": "off", **attributes})
    return forms.CharField(max_length=schemas.LONGEST_TEXT, required=False, widget=widget)


class TargetRow(Row):
    role = "target"
    kind = forms.ChoiceField(label="Watch", choices=Target.Kind.choices)
    agent = _suggested("agent", **{"data-when": "kind=agent"})
    skill = _suggested("skill", **{"data-when": "kind=skill"})
    workflow = _suggested("workflow", **{"data-when": "kind=workflow"})
    sample_percent = forms.FloatField(label="Sample (%)", initial=25, min_value=1, max_value=100)
    environment = _suggested("environment", placeholder="Any")
    tag = _suggested("tag", placeholder="Any")

    def value(self) -> schemas.TargetIn:
        values = self.cleaned_data
        kind = values["kind"]
        if values.get(kind) == "":
            raise ValidationError({kind: f"Name the {kind}."})
        rest = {name: values[name] for name in ("sample_percent", "environment", "tag")}
        return schemas.TargetIn(kind=kind, id=values.get(kind), **rest)


class OwnRow(Row, CriterionForm):
    role = "own"
    kind = forms.ChoiceField(choices={each: KINDS[each] for each in ("llm_judge", "code_verifier")})

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        fields = self.fields
        fields["instructions"].widget.attrs["rows"] = 4
        fields["instructions"].help_text = "Say what a good answer does."
        fields["code"].initial, fields["code"].widget.attrs["rows"] = EXAMPLE_CODE, 6
        fields["code"].help_text = "It returns a bool or a score, alone or with a reason."
        fields["model"].widget.attrs["placeholder"] = "The monitor's"
        for name in ("model", "weight", "passMark"):
            fields[name].help_text = ""

    def value(self) -> Definition:
        if self.cleaned_data["kind"] == "code_verifier" and self.cleaned_data["passMark"] is None:
            raise ValidationError({"passMark": "In a monitor, a Python criterion needs one."})
        return self.definition()


class BoundRow(Row):
    role = "bound"
    id = forms.UUIDField(widget=forms.HiddenInput)
    name = forms.CharField(widget=forms.HiddenInput, required=False)
    weight = forms.FloatField(initial=1, max_value=1000)

    def value(self) -> schemas.BindingIn:
        if self.cleaned_data["weight"] <= 0:
            raise ValidationError({"weight": "Give a weight above 0."})
        return schemas.BindingIn(id=self.cleaned_data["id"], weight=self.cleaned_data["weight"])


ROWS = (TargetRow, OwnRow, BoundRow)


class ChannelsForm(forms.Form):
    webhook_url = forms.CharField(
        label="Webhook address",
        max_length=schemas.LONGEST_ADDRESS,
        required=False,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="Such as a Slack incoming webhook. Once saved, only its host is shown.",
    )
    drops_webhook = forms.BooleanField(label="Remove the webhook", required=False)
    emails = forms.CharField(
        label="Email addresses",
        required=False,
        help_text="With commas between."
        + ("" if settings.SENDS_EMAIL else " This server is not set up to send email."),
    )

    def clean_emails(self) -> list[str]:
        emails: list[str] = self.cleaned_data["emails"].replace(",", " ").split()
        if len(emails) > schemas.MOST_EMAILS:
            raise ValidationError(f"Give at most {schemas.MOST_EMAILS} addresses.")
        return [each[: schemas.LONGEST_TEXT] for each in emails]

    def channels(self) -> dict[str, Any]:
        values = self.cleaned_data
        url = values["webhook_url"] or ("" if values["drops_webhook"] else None)
        return {"webhook_url": url, "emails": values["emails"]}


class MonitorForm(ChannelsForm):
    name = forms.CharField(max_length=200)
    pass_mark = forms.FloatField(
        initial=0.7,
        min_value=0,
        max_value=1,
        help_text="A request passes when its weighted score, from 0 to 1, is at least this.",
    )
    judge_model = forms.CharField(
        max_length=schemas.LONGEST_TEXT, required=False, help_text="As provider:model."
    )
    daily_cap_usd = forms.DecimalField(
        label="Daily spend cap ($)",
        required=False,
        max_value=schemas.HIGHEST_CAP,
        decimal_places=12,
        widget=forms.NumberInput({"step": "any", "placeholder": "None"}),
        help_text="Beyond it, requests are skipped until midnight UTC.",
    )
    revision = forms.IntegerField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: QueryDict | None, rows: Sequence[Row] = (), **options: Any) -> None:
        super().__init__(data, **options)
        self.rows = list(rows)
        if data:
            for kind in ROWS:
                self.rows += [kind(data, key) for key in dict.fromkeys(data.getlist(kind.role))]

    def clean_daily_cap_usd(self) -> Any:
        if (cap := self.cleaned_data["daily_cap_usd"]) is not None and cap <= 0:
            raise ValidationError("Give an amount above 0, or leave it blank.")
        return cap

    def clean(self) -> None:
        self.values: dict[str, list[Any]] = {kind.role: [] for kind in ROWS}
        for row in filter(Row.is_valid, self.rows):
            with errors_on(row):
                self.values[row.role].append(row.value())
        if any(row.errors for row in self.rows):
            raise ValidationError("A target or a criterion needs correcting.")
        if not 1 <= len(self.values["target"]) <= schemas.MOST_TARGETS:
            raise ValidationError(f"A monitor has from 1 to {schemas.MOST_TARGETS} targets.")
        if len(self.values["own"]) + len(self.values["bound"]) > MOST_CRITERIA:
            raise ValidationError(f"A monitor has at most {MOST_CRITERIA} criteria.")

    def file(self) -> schemas.MonitorFile:
        values = self.cleaned_data
        return schemas.MonitorFile(
            name=values["name"] or "Untitled",
            targets=self.values["target"],
            definitions=self.values["own"],
            library_criteria=self.values["bound"],
            **{name: values[name] for name in ("pass_mark", "judge_model", "daily_cap_usd")},
            **self.channels(),
        )


def problems_of(*checked: forms.BaseForm) -> Iterator[str]:
    """For a reply that does not draw the form again."""
    for form in checked:
        for name, problems in form.errors.items():
            label = f"{form[name].label}: " if name in form.fields else ""
            yield from (f"{label}{each}" for each in problems)


class BackfillForm(forms.Form):
    since = DateField(label="Requests since")


class SampleForm(SendForm):
    count = forms.IntegerField(label="How many", initial=100, min_value=1, max_value=MOST_AT_ONCE)
