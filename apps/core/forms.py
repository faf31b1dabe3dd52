from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, QueryDict

from apps.core.models import Upload
from apps.core.uploads import store_upload


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class TextAsTyped(forms.CharField):
    """Several lines, kept exactly, apart from the CRLF that browsers put for a line break."""

    def __init__(self, *, rows: int = 4, **options: Any) -> None:
        super().__init__(strip=False, widget=forms.Textarea({"rows": rows}), **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class DateField(forms.DateField):
    widget = forms.DateInput({"type": "date"})
    default_validators = [MinValueValidator(date(1971, 1, 1)), MaxValueValidator(date(9000, 1, 1))]


class NamedChoice(forms.ModelChoiceField[Any]):
    def label_from_instance(self, obj: Any) -> str:
        return str(obj.name)


class NamedChoices(forms.ModelMultipleChoiceField[Any]):
    widget = forms.CheckboxSelectMultiple
    label_from_instance = NamedChoice.label_from_instance


class UploadForm(forms.Form):
    file = forms.FileField()

    def store(self, workspace_id: UUID) -> Upload:
        file = self.cleaned_data["file"]
        return store_upload(workspace_id=workspace_id, name=file.name, stream=file, size=file.size)


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def posted_to(request: HttpRequest, prefix: str) -> dict[str, Any]:
    """The arguments for one of several forms on a page, bound only if it was the one sent."""
    is_sent = any(name.startswith(f"{prefix}-") for name in request.POST)
    return {"data": request.POST if is_sent else None, "prefix": prefix}


@contextmanager
def errors_as_messages(request: HttpRequest) -> Iterator[None]:
    """For a button with no form to show a refusal on."""
    try:
        yield
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))


@contextmanager
def errors_on(form: forms.BaseForm) -> Iterator[None]:
    """Shows a service's refusal on the form, beside the field it names if the form has it."""
    try:
        yield
    except ValidationError as error:
        by_field = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
        for field, problems in by_field.items():
            for message in problems:
                form.add_error(field if field in form.fields else None, message)
