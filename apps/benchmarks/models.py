from django.db import models

from apps.accounts.models import WorkspaceModel
from apps.agents.specs import AgentSpec
from apps.core.models import PublicModel
from apps.datasets.models import Dataset


class Axis(models.TextChoices):
    MODEL = "model", "Model"
    AGENT = "agent", "Agent"
    SKILL_VERSION = "skill_version", "Skill version"


class Benchmark(WorkspaceModel):
    """An evaluation: one or more datasets, and the values of one axis to compare on them."""

    name = models.CharField(max_length=200)
    axis = models.CharField(max_length=20, choices=Axis, default=Axis.MODEL)
    # What was chosen, which each run looks up afresh; and what that came to the last time.
    choices = models.JSONField()
    axis_values = models.JSONField()
    criteria = models.JSONField(default=list)  # Added to those of its datasets.
    judge_model = models.CharField(max_length=300, blank=True)
    threshold = models.FloatField(null=True)
    run_count = models.PositiveIntegerField(default=0)
    # The name under which `context evals run` finds this evaluation again.
    run_name = models.CharField(max_length=200, blank=True)
    pinned_run_id = models.UUIDField(null=True)  # What the release gate compares with.
    archived_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "evaluation"
        constraints = (
            models.CheckConstraint(
                condition=models.Q(threshold__range=(0, 100)), name="threshold_is_a_percentage"
            ),
        )

    @property
    def specs(self) -> list[AgentSpec]:
        return [AgentSpec.model_validate(value) for value in self.axis_values]


class BenchmarkDataset(PublicModel):
    benchmark = models.ForeignKey(Benchmark, models.CASCADE, related_name="links")
    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="links")
    order = models.PositiveSmallIntegerField()

    class Meta:
        ordering = ("order",)
        constraints = (
            models.UniqueConstraint(fields=["benchmark", "dataset"], name="dataset_linked_once"),
        )
