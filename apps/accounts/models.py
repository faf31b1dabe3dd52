from collections.abc import Iterable
from typing import ClassVar, Self, TypeVar
from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.postgres.fields import ArrayField
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.http import Http404

from apps.core.models import PublicModel

M = TypeVar("M", bound=models.Model)


class Capability(models.TextChoices):
    READ = "evals:read", "Read evals"
    WRITE = "evals:write", "Change evals"
    SEND_TRACES = "traces:write", "Send traces"
    ADMINISTER = "administer", "Administer the organization"


KEY_CAPABILITIES = (Capability.READ, Capability.WRITE, Capability.SEND_TRACES)


class User(PublicModel, AbstractBaseUser):
    email = models.EmailField(unique=True)
    is_deployment_admin = models.BooleanField(default=False)

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()
    USERNAME_FIELD = EMAIL_FIELD = "email"


class Deployment(models.Model):
    """The one row of settings that belong to the deployment's administrator."""

    evals_enabled = models.BooleanField(default=True)
    python_criteria_enabled = models.BooleanField(default=False)


class Organization(PublicModel):
    name = models.CharField(max_length=200)
    uses_environment_providers = models.BooleanField(default=False)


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


class ApiKey(PublicModel):
    """A `tsk_<prefix>_<secret>` key. It goes when its owner leaves the organization."""

    membership = models.ForeignKey(Membership, models.CASCADE, related_name="keys")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="keys")
    all_workspaces = models.BooleanField(default=False)
    name = models.CharField(max_length=200)
    prefix = models.CharField(max_length=16, unique=True)
    digest = models.CharField(max_length=64)
    capabilities = ArrayField(models.CharField(max_length=40, choices=Capability))
    revoked_at = models.DateTimeField(null=True)


class AuditEntry(PublicModel):
    """It names people and things in words, so that it outlasts them."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="audit_entries")
    who = models.TextField()
    key_name = models.TextField(blank=True)
    action = models.CharField(max_length=60)
    subject = models.TextField()
    before = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    after = models.JSONField(null=True, encoder=DjangoJSONEncoder)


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
