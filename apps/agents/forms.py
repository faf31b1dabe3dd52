from decimal import Decimal
from typing import Any

from django import forms

from apps.agents.models import Price, Provider, ProviderKind


class ProviderForm(forms.ModelForm[Provider]):
    secret = forms.CharField(
        label="Key",
        required=False,
        max_length=8000,
        widget=forms.PasswordInput({"autocomplete": "off"}),
        help_text=(
            "Stored encrypted and never shown again; leave it blank to keep the saved one. "
            "Bedrock takes an API key or ACCESS_KEY_ID:SECRET_ACCESS_KEY."
        ),
    )
    kind = forms.ChoiceField(choices=ProviderKind)
    field_order = ("kind", "name", "base_url", "secret")

    class Meta:
        model = Provider
        fields = ("kind", "name", "base_url", "region", "api_version", "max_concurrency")
        labels = {
            "base_url": "Address",
            "api_version": "API version",
            "max_concurrency": "Most calls at once",
        }
        help_texts = {
            "name": "Models are named with it: a provider “local” serves local:llama-3.",
            "base_url": "Blank for the vendor's own. A compatible server's usually ends in /v1.",
            "api_version": "Blank for Azure's v1 API.",
            "max_concurrency": "Across all workers and runs. Blank for no limit of its own.",
        }
        widgets = {
            "region": forms.TextInput({"data-when": "kind=bedrock", "placeholder": "us-east-1"}),
            "api_version": forms.TextInput({"data-when": "kind=azure"}),
        }


class PriceForm(forms.ModelForm[Price]):
    class Meta:
        model = Price
        fields = ("model", "input", "output", "cache_read", "cache_write")
        help_texts = {
            "model": "As calls name it. It also prices that name with a date on the end.",
            "cache_read": "Blank for the input price.",
            "cache_write": "Blank for the input price.",
        }

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name, value in self.initial.items():
            if isinstance(value, Decimal):
                self.initial[name] = f"{value.normalize():f}"
