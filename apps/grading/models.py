from django.db import models

from apps.accounts.models import Organization, User
from apps.core.models import PublicModel


class CriterionRevision(models.Model):
    """A definition exactly as it was when it graded something. It never changes."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64)
    name = models.CharField(max_length=100)
    definition = models.JSONField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["organization", "digest"], name="criterion_unique"),
        )


class LibraryCriterion(PublicModel):
    """A definition that an organization shares. A dataset takes a copy of it."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="library_criteria")
    name = models.CharField(max_length=100)
    definition = models.JSONField()
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    class Meta:
        verbose_name = "criterion"
        constraints = (
            models.UniqueConstraint(fields=["organization", "name"], name="library_name_unique"),
        )
