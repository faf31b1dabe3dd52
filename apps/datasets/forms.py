from typing import Any

from django import forms
from django.db.models import QuerySet

from apps.core.forms import NamedChoice, TextAsTyped
from apps.datasets.content import TaskContent
from apps.datasets.files.columns import ColumnChoice
from apps.datasets.importing import Preview
from apps.datasets.models import Dataset, Revision


class DatasetForm(forms.Form):
    name = forms.CharField(max_length=200)
    description = TextAsTyped(rows=2, max_length=2000, required=False)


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
    revision = forms.IntegerField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any, task: Revision | None) -> None:
        self.before = TaskContent.of(task) if task else TaskContent("")
        initial = {name: value or None for name, value in self.before._asdict().items()}
        super().__init__(
            data,
            initial=initial | {"revision": task and task.id},
            auto_id=f"task_{task.position if task else 'new'}_%s",
        )

    def content(self) -> TaskContent:
        values = self.cleaned_data
        return self.before._replace(
            prompt=_unless_same(values["prompt"], self.before.prompt),
            golden=_unless_same(values["golden"], self.before.golden or "") or None,
            context=values["context"],
            metadata=values["metadata"],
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
    prompt_column = forms.CharField(label="Prompt", widget=forms.Select)
    golden_column = forms.CharField(label="Expected answer", required=False, widget=forms.Select)

    def __init__(self, data: Any, *, dataset: Dataset | None) -> None:
        super().__init__(data)
        del self.fields["name" if dataset else "mode"]

    def choice(self) -> ColumnChoice:
        if not self.data.get("prompt_column"):
            return ColumnChoice()
        return ColumnChoice(self.data["prompt_column"], self.data.get("golden_column", ""))

    def offer(self, preview: Preview) -> None:
        columns = [(column, column) for column in preview.columns]
        self.fields["prompt_column"].widget.choices = [("", "Choose a column"), *columns]
        self.fields["golden_column"].widget.choices = [("", "None"), *columns]
        self.initial["prompt_column"] = preview.prompt_column
        self.initial["golden_column"] = preview.golden_column
