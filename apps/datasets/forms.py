from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from apps.core.forms import NamedChoice, NamedChoices, TextAsTyped
from apps.core.messages import Message
from apps.core.text import storable_json
from apps.datasets import must_pass
from apps.datasets.content import TaskContent
from apps.datasets.files.cells import message_in
from apps.datasets.files.columns import ColumnChoice
from apps.datasets.files.tables import RowError
from apps.datasets.models import Dataset, Revision
from apps.datasets.previewing import Preview
from apps.workflows.models import Workflow


class DatasetForm(forms.Form):
    name = forms.CharField(max_length=200)
    description = TextAsTyped(rows=2, max_length=2000, required=False)
    workflows = NamedChoices(None, required=False, help_text="The kinds of work that it tests.")

    def __init__(self, data: Any, *, workflows: QuerySet[Workflow], initial: Any) -> None:
        super().__init__(data, initial=initial)
        self.fields["workflows"].queryset = workflows  # type: ignore[attr-defined]
        if not workflows:
            del self.fields["workflows"]


class JsonObjectField(forms.JSONField):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=forms.Textarea({"rows": 2}), **options)

    def clean(self, value: Any) -> dict[str, Any]:
        parsed = super().clean(value) or {}
        if not isinstance(parsed, dict):
            raise forms.ValidationError('Give a JSON object, such as {"topic": "refunds"}.')
        return parsed


class TaskForm(forms.Form):
    prompt = TextAsTyped()
    golden = TextAsTyped(label="Expected answer", required=False)
    context = JsonObjectField(help_text="JSON. The agent gets its guideline and knowledge.")
    metadata = JsonObjectField(help_text="JSON. The agent never sees it.")
    earlier_messages = forms.JSONField(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text='JSON: [{"role": "user", "content": "…"}]',
    )
    must_pass = forms.BooleanField(
        required=False, help_text="Any failure of this task misses the release gate."
    )
    revision = forms.IntegerField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any, task: Revision | None) -> None:
        self.before = TaskContent.of(task) if task else TaskContent("")
        initial = {name: value or None for name, value in self.before._asdict().items()}
        initial["must_pass"] = must_pass.is_marked(self.before.metadata)
        super().__init__(
            data,
            initial=initial | {"revision": task and task.id},
            auto_id=f"task_{task.position if task else 'new'}_%s",
        )

    def clean_earlier_messages(self) -> list[Message]:
        given = self.cleaned_data["earlier_messages"] or []
        try:
            return [message_in(each, "") for each in (given if isinstance(given, list) else [None])]
        except RowError as error:
            raise forms.ValidationError(str(error).removeprefix(": ")) from None

    def content(self) -> TaskContent:
        values = self.cleaned_data
        if "must_pass" in self.changed_data:  # Otherwise the metadata stands as it was typed.
            values["metadata"] = must_pass.with_mark(values["metadata"], values["must_pass"])
        return self.before._replace(
            prompt=_unless_same(values["prompt"], self.before.prompt),
            golden=_unless_same(values["golden"], self.before.golden or "") or None,
            **{
                name: storable_json(values[name])
                for name in ("context", "metadata", "earlier_messages")
            },
        )


def _unless_same(typed: str, stored: str) -> str:
    """A text area drops carriage returns, which must not count as an edit."""
    return stored if typed == stored.replace("\r\n", "\n") else typed


class FromTracesForm(forms.Form):
    dataset = NamedChoice(None, required=False, empty_label="A new dataset")
    name = forms.CharField(
        label="Its name",
        max_length=200,
        required=False,
        widget=forms.TextInput({"data-when": "dataset="}),
    )
    turns = forms.ChoiceField(
        label="From each session",
        choices=[("last", "The last turn"), ("all", "Every turn")],
        initial="last",
        widget=forms.RadioSelect,
    )
    keep_answers = forms.BooleanField(
        label="Use the agent's answers as the expected answers",
        required=False,
        help_text="Leave it off for chats that went wrong.",
    )

    def __init__(self, data: Any, *, datasets: QuerySet[Dataset], has_sessions: bool) -> None:
        super().__init__(data)
        self.fields["dataset"].queryset = datasets  # type: ignore[attr-defined]
        if not has_sessions:
            del self.fields["turns"]

    def clean(self) -> None:
        if not (self.errors or self.cleaned_data["dataset"] or self.cleaned_data["name"]):
            self.add_error("name", "Name the new dataset, or choose one.")


class VersionForm(forms.Form):
    message = forms.CharField(max_length=500, required=False)


class ImportForm(forms.Form):
    name = forms.CharField(label="Dataset name", max_length=200)
    mode = forms.ChoiceField(
        label="Its tasks",
        choices=[("append", "Are added to the dataset"), ("replace", "Replace the dataset's")],
    )
    sheet = forms.CharField(required=False, widget=forms.Select)
    prompt_column = forms.CharField(label="Prompt", widget=forms.Select)
    golden_column = forms.CharField(label="Expected answer", required=False, widget=forms.Select)

    def __init__(self, data: QueryDict, *, dataset: Dataset | None, is_final: bool) -> None:
        self.given = data
        super().__init__(data if is_final else None, initial=data.dict())
        del self.fields["name" if dataset else "mode"]

    def choice(self) -> ColumnChoice:
        given = {name: str(value) for name, value in self.given.items()}
        sheet = given.get("sheet") or None
        # Columns that were chosen for one sheet mean nothing in another.
        if not given.get("prompt_column") or given.get("columns_of", sheet or "") != (sheet or ""):
            return ColumnChoice(sheet=sheet)
        prompt, golden = given["prompt_column"], given.get("golden_column")
        inputs = [each for each in self.given.getlist("input") if each not in (prompt, golden)]
        return ColumnChoice(prompt, golden, inputs, sheet)

    def offer(self, preview: Preview) -> None:
        columns = [(column, column) for column in preview.columns]
        self.fields["prompt_column"].widget.choices = [("", "Choose a column"), *columns]
        self.fields["golden_column"].widget.choices = [("", "None"), *columns]
        self.fields["sheet"].widget.choices = [
            ("", "Choose a sheet"),
            *zip(preview.sheets, preview.sheets, strict=True),
        ]
        self.initial["sheet"] = preview.sheet
        if chosen := preview.chosen:
            self.initial.update(prompt_column=chosen.prompt, golden_column=chosen.golden)
        elif not self.choice().prompt:
            self.fields["golden_column"].disabled = True  # It is found once the prompt is known.
        if len(preview.sheets) < 2:
            self.fields["sheet"].widget = forms.HiddenInput()


class BulkEditForm(forms.Form):
    action = forms.ChoiceField(choices=[(each, each) for each in ("set", "unset", "remove")])
    key = forms.CharField(max_length=200, required=False)
    value = forms.CharField(max_length=2000, required=False)

    def clean(self) -> None:
        if self.cleaned_data.get("action") != "remove" and not self.cleaned_data.get("key"):
            raise forms.ValidationError("Name the metadata key to change.")
