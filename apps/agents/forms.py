from django import forms

from apps.agents.models import Provider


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
            "max_concurrency": "For each worker, across all runs. Blank for no limit of its own.",
        }
        widgets = {
            "region": forms.TextInput({"data-when": "kind=bedrock", "placeholder": "us-east-1"}),
            "api_version": forms.TextInput({"data-when": "kind=azure"}),
        }
