from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import ValidationError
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


class UploadForm(forms.Form):
    file = forms.FileField()

    def store(self, workspace_id: UUID) -> Upload:
        file = self.cleaned_data["file"]
        return store_upload(workspace_id=workspace_id, name=file.name, stream=file, size=file.size)


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


@contextmanager
def errors_on(form: forms.BaseForm) -> Iterator[None]:
    """Shows a service's refusal on the form, beside the field it names if the form has it."""
    try:
        yield
    except ValidationError as error:
        by_field = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
        for field, messages in by_field.items():
            for message in messages:
                form.add_error(field if field in form.fields else None, message)
