from django.db import models

from apps.accounts.models import Organization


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
