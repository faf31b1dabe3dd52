from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from apps.accounts.models import Organization, User, WorkspaceModel
from apps.core.addresses import validate_address
from apps.core.models import PublicModel


class ProviderKind(models.TextChoices):
    OPENAI = "openai", "OpenAI"
    ANTHROPIC = "anthropic", "Anthropic"
    GEMINI = "gemini", "Gemini"
    AZURE = "azure", "Azure OpenAI"
    BEDROCK = "bedrock", "Amazon Bedrock"
    COMPATIBLE = "compatible", "OpenAI-compatible server"


class Provider(PublicModel):
    """A provider added in Settings. Its name is the prefix in `provider:model`."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="providers")
    name = models.CharField(
        max_length=40,
        validators=[
            RegexValidator(r"^[a-z][a-z0-9_-]*\Z", "Use lower-case letters, digits, - and _.")
        ],
    )
    kind = models.CharField(max_length=20, choices=ProviderKind)
    base_url = models.CharField(max_length=500, blank=True, validators=[validate_address])
    encrypted_secret = models.TextField(blank=True)
    region = models.SlugField(max_length=40, blank=True, db_index=False)
    api_version = models.SlugField(max_length=40, blank=True, db_index=False)
    max_concurrency = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(100_000)]
    )

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["organization", "name"], name="provider_name_unique"),
        )


class Skill(WorkspaceModel):
    name = models.CharField(max_length=64)
    description = models.TextField(blank=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    latest_version = models.PositiveIntegerField(default=0)
    archived_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["workspace", "name"],
                condition=models.Q(archived_at=None),
                name="skill_name_unique",
            ),
        )


class SkillVersion(PublicModel):
    """A saved state of a skill's folder. It never changes."""

    skill = models.ForeignKey(Skill, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    message = models.CharField(max_length=500, blank=True)
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    instructions = models.TextField()  # The whole of SKILL.md.
    files = models.JSONField(default=list)  # The others, as `FileRef`s named by their paths.

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["skill", "number"], name="skill_version_unique"),
        )


class Agent(WorkspaceModel):
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    model = models.CharField(max_length=300, blank=True)
    instructions = models.TextField(blank=True)
    skills = models.ManyToManyField(Skill, related_name="agents")
    setup = models.JSONField(default=dict)  # A `specs.Setup`.
    encrypted_headers = models.JSONField(default=dict)  # By address.
    settings = models.JSONField(default=dict)  # What the agent API's clients store with it.
    archived_at = models.DateTimeField(null=True)


def _rate(**options: Any) -> "models.DecimalField[Any, Any]":
    return models.DecimalField(
        max_digits=14, decimal_places=8, validators=[MinValueValidator(0)], **options
    )


class Price(PublicModel):
    """An admin's price for a model, in US dollars for a million tokens. It replaces the list's."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="prices")
    model = models.CharField(max_length=200)
    input = _rate()
    output = _rate()
    cache_read = _rate(null=True, blank=True)
    cache_write = _rate(null=True, blank=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["organization", "model"], name="price_model_unique"),
        )
