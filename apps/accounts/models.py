from collections.abc import Iterable
from typing import ClassVar, Self, TypeVar
from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.postgres.fields import ArrayField
from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import MinValueValidator
from django.db import models
from django.http import Http404
from django.utils import timezone

from apps.core.models import PublicModel

M = TypeVar("M", bound=models.Model)


class Capability(models.TextChoices):
    READ = "evals:read", "Read evals"
    WRITE = "evals:write", "Change evals"
    SEND_TRACES = "traces:write", "Send traces"
    REVIEW = "review", "Review"
    READ_TRACES = "traces:read", "Read all traces"
    ADD_CHATS = "chats:add", "Add chats to datasets"
    MANAGE_WORKFLOWS = "workflows:manage", "Manage workflows"
    ADMINISTER = "administer", "Administer the organization"
    DEPLOY = "deploy", "Administer the deployment"


class Feature(models.TextChoices):
    """What an organization can switch off, by the name of its field."""

    MONITORING = "monitoring_enabled"
    WORKFLOWS = "workflows_enabled"


KEY_CAPABILITIES = (Capability.READ, Capability.WRITE, Capability.SEND_TRACES)
ROLE_SWITCHES: dict[str, str] = {
    Capability.READ: "Evals access",
    Capability.WRITE: "Change and run",
    Capability.REVIEW: "Review",
    Capability.READ_TRACES: "Read all traces",
    Capability.MANAGE_WORKFLOWS: "Manage workflows",
}


class User(PublicModel, AbstractBaseUser):
    email = models.EmailField(unique=True)
    is_deployment_admin = models.BooleanField(default=False)
    is_program = models.BooleanField(default=False)  # It rates answers in the sample workspace.

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()
    USERNAME_FIELD = EMAIL_FIELD = "email"


class Deployment(models.Model):
    """The one row of settings that belong to the deployment's administrator."""

    class TaskEngine(models.TextChoices):
        TOOLS = "tools"
        PLAIN = "plain"

    evals_enabled = models.BooleanField(default=True)
    python_criteria_enabled = models.BooleanField(default=False)
    task_engine = models.CharField(max_length=10, choices=TaskEngine, default=TaskEngine.TOOLS)
    personal_key_rate = models.PositiveIntegerField(default=7500, validators=[MinValueValidator(1)])
    service_key_rate = models.PositiveIntegerField(default=2500, validators=[MinValueValidator(1)])
    refuses_overruns = models.BooleanField(default=True)
    allowed_addresses = models.TextField(blank=True)
    embedding_model = models.CharField(max_length=500, blank=True)  # Blank for the default.
    sample_removed_at = models.DateTimeField(null=True)
    removed_sample_id = models.UUIDField(null=True)  # Until nothing can still be writing to it.


class Organization(PublicModel):
    name = models.CharField(max_length=200)
    uses_environment_providers = models.BooleanField(default=False)
    monitoring_enabled = models.BooleanField(default=True)
    workflows_enabled = models.BooleanField(default=True)


class Workspace(PublicModel):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="workspaces")
    name = models.CharField(max_length=200)
    slug = models.SlugField(unique=True)
    is_sample = models.BooleanField(default=False)


class Role(PublicModel):
    class Kind(models.TextChoices):
        OWNER = "owner"
        ADMIN = "admin"
        MEMBER = "member"
        REVIEWER = "reviewer"
        ANALYST = "analyst"
        CUSTOM = "custom"

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="roles")
    name = models.CharField(max_length=60)
    kind = models.CharField(max_length=20, choices=Kind)
    capabilities = ArrayField(models.CharField(max_length=40, choices=Capability), default=list)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["organization", "name"], name="role_name_unique"),
        )

    @property
    def administers(self) -> bool:
        return self.kind in (self.Kind.OWNER, self.Kind.ADMIN)


class Membership(PublicModel):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.ForeignKey(Role, models.RESTRICT, related_name="memberships")
    # Owners and admins are in every workspace, whatever this holds.
    workspaces = models.ManyToManyField(Workspace, related_name="memberships")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["organization", "user"], name="one_membership"),
        )

    @property
    def name(self) -> str:
        return self.user.email


class Invitation(PublicModel):
    email = models.EmailField()
    role = models.ForeignKey(Role, models.CASCADE, related_name="invitations")
    workspaces = models.ManyToManyField(Workspace, related_name="invitations")
    invited_by = models.ForeignKey(
        Membership, models.CASCADE, null=True, related_name="invitations"
    )
    digest = models.CharField(max_length=64, unique=True)


class ApiKey(PublicModel):
    """A `tsk_<prefix>_<secret>` key. It goes when its owner leaves the organization."""

    class Kind(models.TextChoices):
        PERSONAL = "personal"
        SERVICE = "service"

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.PERSONAL)
    membership = models.ForeignKey(Membership, models.CASCADE, related_name="keys")
    # The admin who made it for its owner, and so has seen it.
    made_by = models.ForeignKey(Membership, models.CASCADE, null=True, related_name="keys_made")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="keys")
    all_workspaces = models.BooleanField(default=False)
    name = models.CharField(max_length=200)
    prefix = models.CharField(max_length=16, unique=True)
    digest = models.CharField(max_length=64)
    capabilities = ArrayField(models.CharField(max_length=40, choices=Capability))
    agents = ArrayField(models.TextField(), default=list)  # If any, it reads only their traces.
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    uses = models.IntegerField(default=0)  # In the minute of its last use.

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class AuditEntry(PublicModel):
    """It names people and things in words, so that it outlasts them."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="audit_entries")
    who = models.TextField()
    key_name = models.TextField(blank=True)
    action = models.CharField(max_length=60)
    subject = models.TextField()
    before = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    after = models.JSONField(null=True, encoder=DjangoJSONEncoder)

    class Meta:
        indexes = (models.Index(fields=["organization", "created_at"], name="audit_order"),)


class WorkspaceQuerySet(models.QuerySet[M]):
    """Every read for a person or a key starts at `within`."""

    def within(self, workspaces: Workspace | Iterable[Workspace]) -> Self:
        if isinstance(workspaces, Workspace):
            return self.filter(workspace=workspaces)
        return self.filter(workspace__in=list(workspaces))

    def find(self, public_id: UUID) -> M:
        """Another workspace's object gets the same refusal as one that does not exist."""
        found = next(iter(self.filter(pk=public_id)), None)
        if found is None:
            raise Http404(f"No such {self.model._meta.verbose_name}.")
        return found


class WorkspaceModel(PublicModel):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        abstract = True
