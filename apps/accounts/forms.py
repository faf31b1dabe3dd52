from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password

from apps.accounts.actors import Actor
from apps.accounts.models import KEY_CAPABILITIES, Capability


class FirstOwnerForm(forms.Form):
    organization = forms.CharField(max_length=200, widget=forms.TextInput({"autofocus": True}))
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"autocomplete": "username"}))
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        help_text="At least 8 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )


class NameForm(forms.Form):
    name = forms.CharField(max_length=200)


class KeyForm(NameForm):
    capabilities = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple, initial=[Capability.READ]
    )
    all_workspaces = forms.BooleanField(
        required=False,
        label="Also reach my other workspaces",
        help_text="Otherwise the key works in this workspace only.",
    )

    def __init__(self, data: Any, *, owner: Actor) -> None:
        super().__init__(data)
        self.fields["capabilities"].choices = [  # type: ignore[attr-defined]
            (each.value, f"{each.label} ({each.value})")
            for each in KEY_CAPABILITIES
            if owner.can(each)
        ]
