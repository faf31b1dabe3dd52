from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.agents.skill_folders import (
    MAIN_FILE,
    MOST_BYTES,
    Folder,
    as_text,
    clean_path,
    read_folder,
)
from apps.core.forms import TextAsTyped

LARGEST_EDITED_FILE = 100_000
EXAMPLE = (
    "---\nname: refunds\ndescription: Use when a customer asks for money back.\n---\n\n"
    "Ask for the order number first."
)


def _editor(label: str, rows: int, **options: Any) -> TextAsTyped:
    field = TextAsTyped(label=label, rows=rows, **options)
    field.widget.attrs["class"] = "mono"
    return field


class NewSkillForm(forms.Form):
    file = forms.FileField(label="A SKILL.md, or a zip of its folder", required=False)
    instructions = _editor("Or write SKILL.md here", 14, required=False)
    instructions.widget.attrs["placeholder"] = EXAMPLE
    name = forms.CharField(
        required=False, max_length=64, help_text="Blank for the name in its front matter."
    )

    def folder(self) -> Folder:
        file, instructions = self.cleaned_data["file"], self.cleaned_data["instructions"]
        if bool(file) == bool(instructions.strip()):
            raise ValidationError("Either choose a file or write the skill.")
        return read_folder(file.name, file) if file else Folder(instructions)


class SkillUploadForm(forms.Form):
    file = forms.FileField(
        label="A SKILL.md, or a zip of its folder",
        help_text="It replaces the whole folder. Earlier versions stay as they are.",
    )
    message = forms.CharField(label="What changed", required=False, max_length=500)

    def folder(self) -> Folder:
        return read_folder(self.cleaned_data["file"].name, self.cleaned_data["file"])


class SkillEditForm(forms.Form):
    instructions = _editor(MAIN_FILE, 20)
    remove = forms.MultipleChoiceField(
        label="Remove files", required=False, widget=forms.CheckboxSelectMultiple
    )
    new_path = forms.CharField(
        label="Add a file", required=False, help_text="Its path, such as references/policy.md."
    )
    new_text = _editor("Its text", 3, required=False)
    new_file = forms.FileField(label="Or upload it", required=False, allow_empty_file=True)
    message = forms.CharField(label="What changed", required=False, max_length=500)

    def __init__(self, data: Any, files: Any, *, base: Folder) -> None:
        super().__init__(data, files, initial={"instructions": base.instructions})
        self.base = base
        self.paths: dict[str, str] = {}  # Of the files that can be edited, by their fields.
        for index, (path, content) in enumerate(base.files.items()):
            if len(content) <= LARGEST_EDITED_FILE and (text := as_text(content)) is not None:
                name = f"file_{index}"
                self.paths[name], self.initial[name] = path, text
                self.fields[name] = _editor(path, 8, required=False)
        self.order_fields(["instructions", *self.paths])
        remove: Any = self.fields["remove"]
        # By position, since a browser may alter the white space in a value.
        remove.choices = list(enumerate(base.files))
        if not base.files:
            del self.fields["remove"]

    def folder(self) -> Folder:
        given, files = self.cleaned_data, dict(self.base.files)
        for name, path in self.paths.items():
            # An untouched file keeps its bytes, line ends and byte-order mark included.
            if name in self.data and given[name] != self.initial[name]:
                files[path] = given[name].encode()
        removed = set(map(int, given.get("remove", ())))
        kept = {path: files[path] for index, path in enumerate(files) if index not in removed}
        return Folder(given["instructions"], kept | self._added(kept))

    def _added(self, kept: dict[str, bytes]) -> dict[str, bytes]:
        path, text, file = (self.cleaned_data[f"new_{each}"] for each in ("path", "text", "file"))
        if not (path or text or file):
            return {}
        if text and file:
            raise ValidationError({"new_text": "Either write the new file or upload it."})
        path = clean_path(path or (file.name if file else ""))
        if path in kept:
            raise ValidationError({"new_path": "It has this file. Remove that one to replace it."})
        return {path: file.read(MOST_BYTES + 1) if file else text.encode()}
