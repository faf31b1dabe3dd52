from django.db import models

from apps.agents.models import Agent
from apps.core.models import PublicModel
from apps.datasets.models import Dataset
from apps.runs.models import Run


class AgentDataset(models.Model):
    """Names an ordinary dataset within an agent. The name stays when the dataset is renamed."""

    dataset = models.OneToOneField(
        Dataset, models.CASCADE, primary_key=True, related_name="agent_link"
    )
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="dataset_links")
    kind = models.CharField(max_length=10)
    type = models.CharField(max_length=30)
    name = models.CharField(max_length=200)
    # The last upload and the version it made, to know a client's retry of it.
    last_digest = models.CharField(max_length=64)
    last_version = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["agent", "kind", "name"], name="agent_dataset_unique"),
        )


class EvaluationJob(PublicModel):
    """An ordinary run, as the agent API's clients see it."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="jobs")
    run = models.OneToOneField(Run, models.CASCADE, related_name="agent_job")
    metrics = models.JSONField()
    notes = models.TextField(blank=True)
    request_digest = models.CharField(max_length=64)  # To know a client's retry.
    results_name = models.CharField(max_length=200)
    results_saved_at = models.DateTimeField(null=True)  # The run's last change that they show.

    @property
    def has_results(self) -> bool:
        """A resume, a retry, a regrade or an overrule outdates them."""
        settled, saved = self.run.settled_at, self.results_saved_at
        return bool(settled and saved and saved >= settled)
