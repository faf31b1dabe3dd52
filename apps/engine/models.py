from django.db import models

from apps.accounts.models import Workspace
from apps.core.fields import Exact


class MonthlyCap(models.Model):
    """The most that Evals itself may spend on models for a workspace, in a UTC month."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="+")
    limit = Exact()


class Budget(models.Model):
    """One cap over one stretch of work: a run, a monitor's day or a workspace's month."""

    key = models.TextField(primary_key=True)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    name = models.TextField()  # As a refusal calls it.
    limit = Exact()
    spent_before = Exact(default=0)  # Before there was a cap.


class Share(models.Model):
    """One process's use of a budget. It writes whole sums, so a repeated write does no harm."""

    id = models.UUIDField(primary_key=True)
    budget = models.ForeignKey(Budget, models.CASCADE, related_name="shares")
    settled = Exact()
    reserved = Exact()  # For calls under way. If the process falls silent, it counts as spent.
    seen_at = models.DateTimeField()


class ProviderLoad(models.Model):
    """What all processes know of one provider's limit. See `limits.sharing`."""

    key = models.TextField(primary_key=True)
    learned_limit = models.FloatField(null=True)  # From its 429s.
    episode = models.PositiveIntegerField(default=0)  # Goes up with each backing off.
    resumes_at = models.DateTimeField(null=True)  # The last backing off, plus any Retry-After.
    shares = models.JSONField(default=dict)  # By process.
