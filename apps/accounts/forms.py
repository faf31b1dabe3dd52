import re
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.db.models import Q, QuerySet

from apps.accounts.actors import Actor
from apps.accounts.keys import KeySpec
from apps.accounts.models import (
    KEY_CAPABILITIES,
    ApiKey,
    AuditEntry,
    Capability,
    Deployment,
    Organization,
    Role,
    Workspace,
)
from apps.core.addresses import validate_address
from apps.core.days import midnight
from apps.core.forms import DateField, NamedChoice, NamedChoices

MOST_INVITED = 50
NAMED_ADDRESS = re.compile(r'(?:"[^"]{0,200}"\s*|[^\n,;<>@]{0,200})<([^<>]{1,254})>')


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        help_text="At least 8 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )


class FirstOwnerForm(NewPasswordForm):
    organization = forms.CharField(max_length=200, widget=forms.TextInput({"autofocus": True}))
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"autocomplete": "username"}))
    evals_enabled = forms.BooleanField(label="Turn Evals on", required=False, initial=True)
    field_order = ("organization", "email", "password")


class NameForm(forms.Form):
    name = forms.CharField(max_length=200)


class RoleForm(forms.Form):
    name = forms.CharField(label="New role", max_length=60)


class OrganizationForm(forms.ModelForm[Organization]):
    class Meta:
        model = Organization
        fields = ("name", "monitoring_enabled", "workflows_enabled")
        labels = {"monitoring_enabled": "Monitoring", "workflows_enabled": "Workflows"}


class NewOrganizationForm(NameForm):
    owner_email = forms.EmailField(label="Its owner's email", max_length=254)


class DeploymentForm(forms.ModelForm[Deployment]):
    class Meta:
        model = Deployment
        fields = (
            *("evals_enabled", "python_criteria_enabled", "task_engine"),
            *("personal_key_rate", "service_key_rate", "refuses_overruns", "allowed_addresses"),
            "embedding_model",
        )
        labels = {
            "evals_enabled": "Evals",
            "python_criteria_enabled": "Python criteria on datasets",
            "personal_key_rate": "Requests a minute for a personal key",
            "service_key_rate": "Requests a minute for a service key",
            "refuses_overruns": "Refuse requests over the rate",
        }
        help_texts = {
            "evals_enabled": "While off, its pages are gone and its APIs refuse, traces included.",
            "python_criteria_enabled": "Lets members grade answers with their own sandboxed code.",
            "task_engine": "Plain makes one model call a task, and allows no criteria.",
            "refuses_overruns": "Otherwise they are only recorded in the audit log.",
            "allowed_addresses": (
                "Where members may point agent endpoints and MCP servers. One on each line, "
                "such as https://agents.example.com:8443."
            ),
            "embedding_model": (
                "Files chats into workflows: a Hugging Face name, or a folder on the workers. "
                f"Blank means {settings.EMBEDDING_MODEL}. A change files every chat again."
            ),
        }
        widgets = {"allowed_addresses": forms.Textarea({"rows": 3, "class": "mono"})}

    def clean_allowed_addresses(self) -> str:
        addresses = [each.rstrip("/") for each in self.cleaned_data["allowed_addresses"].split()]
        for address in addresses:
            validate_address(address)
            if urlsplit(address).path or "*" in address:
                raise forms.ValidationError(
                    f"“{address[:80]}” must be one host, with no path. All its paths are allowed."
                )
        return "\n".join(dict.fromkeys(addresses))


class MemberForm(forms.Form):
    role = NamedChoice(None, empty_label=None)
    workspaces = NamedChoices(
        None, required=False, help_text="Owners and admins are in all of them."
    )

    def __init__(self, data: Any, *, actor: Actor, **options: Any) -> None:
        super().__init__(data, **options)
        fields: Any = self.fields
        fields["role"].queryset = actor.organization.roles.order_by("created_at")
        fields["workspaces"].queryset = actor.organization.workspaces.order_by("name")

    def clean(self) -> None:
        role: Role | None = self.cleaned_data.get("role")
        if role and not (role.administers or self.cleaned_data.get("workspaces") or self.errors):
            self.add_error("workspaces", "Choose at least one.")


class InviteForm(MemberForm):
    emails = forms.CharField(label="Email addresses", widget=forms.Textarea({"rows": 2}))
    field_order = ("emails",)

    def clean_emails(self) -> list[str]:
        emails = list(
            dict.fromkeys(
                re.findall(
                    r"[^\s,;]+", NAMED_ADDRESS.sub(r" \1 ", self.cleaned_data["emails"].lower())
                )
            )
        )
        if not 1 <= len(emails) <= MOST_INVITED:
            raise forms.ValidationError(f"Give 1 to {MOST_INVITED} addresses.")
        for email in emails:
            try:
                forms.EmailField(max_length=254).clean(email)
            except forms.ValidationError:
                raise forms.ValidationError(f"“{email[:80]}” is not an email address.") from None
        return emails


class KeyForm(NameForm):
    workspace = NamedChoice(None, required=False, help_text="Where its traces and runs go.")
    kind = forms.ChoiceField(label="Type", choices=ApiKey.Kind.choices, required=False)
    owner = NamedChoice(
        None, required=False, empty_label="Me", widget=forms.Select({"data-when": "kind=personal"})
    )
    capabilities = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple, initial=[Capability.READ]
    )
    all_workspaces = forms.BooleanField(
        required=False,
        label="Also reach the owner's other workspaces",
        help_text="Otherwise the key works in one workspace only.",
    )
    agents = forms.CharField(
        label="Only these agents' traces",
        required=False,
        max_length=4000,
        widget=forms.Textarea({"rows": 1}),
        help_text="A name on each line. The key can then read nothing else.",
    )
    expires_on = DateField(label="Last day", required=False, help_text="Blank for no expiry.")

    def __init__(self, data: Any, *, actor: Actor, here: Workspace) -> None:
        # Real work that went to the sample would be removed with it.
        usual = min([here, *actor.workspaces], key=lambda each: each.is_sample)
        super().__init__(data, initial={"workspace": usual})
        fields: Any = self.fields
        theirs = Workspace.objects.filter(id__in=[each.id for each in actor.workspaces])
        fields["workspace"].queryset = theirs.order_by("is_sample", "name")
        fields["workspace"].empty_label = None
        if len(actor.workspaces) == 1:
            del fields["workspace"]
        allowed = filter(actor.can, KEY_CAPABILITIES)
        fields["capabilities"].choices = [
            (each.value, f"{each.label} ({each.value})") for each in allowed
        ]
        others = actor.organization.memberships.exclude(id=actor.membership.id)
        fields["owner"].queryset = others.select_related("user").order_by("user__email")
        if not actor.administers:
            del fields["kind"], fields["owner"]

    def chosen_workspace(self) -> Workspace:
        chosen: Workspace = self.cleaned_data.get("workspace") or self.initial["workspace"]
        return chosen

    def spec(self) -> KeySpec:
        values, day = self.cleaned_data, self.cleaned_data["expires_on"]
        return KeySpec(
            name=values["name"],
            capabilities=sorted(set(values["capabilities"])),
            kind=values.get("kind") or ApiKey.Kind.PERSONAL,
            all_workspaces=values["all_workspaces"],
            agents=[line.strip() for line in values["agents"].splitlines() if line.strip()],
            expires_at=day and midnight(day + timedelta(days=1)),
        )


class AuditFilter(forms.Form):
    q = forms.CharField(label="Who or what", required=False, max_length=200)
    action = forms.CharField(required=False, max_length=60, widget=forms.Select)
    since = DateField(label="From", required=False)
    until = DateField(label="To", required=False)

    def narrow(self, entries: QuerySet[AuditEntry]) -> QuerySet[AuditEntry]:
        if not self.is_valid():
            return entries.none()
        values = self.cleaned_data
        if words := values["q"]:
            entries = entries.filter(
                Q(who__icontains=words) | Q(subject__icontains=words) | Q(key_name__icontains=words)
            )
        if values["since"]:
            entries = entries.filter(created_at__gte=midnight(values["since"]))
        if values["until"]:
            entries = entries.filter(created_at__lt=midnight(values["until"] + timedelta(days=1)))
        return entries.filter(action__startswith=values["action"])
