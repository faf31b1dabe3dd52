from typing import Self

from django.db import models
from django.db.models import Q

from apps.accounts.models import User, WorkspaceModel
from apps.core.messages import Message
from apps.core.models import PublicModel
from apps.workflows.models import Workflow

COUNTS = ("added", "changed", "removed")


class Counted(models.Model):
    """How the tasks of a version, or of a dataset's draft, differ from the version before."""

    added = models.PositiveIntegerField(default=0)
    changed = models.PositiveIntegerField(default=0)
    removed = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True


class Dataset(WorkspaceModel, Counted):
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    latest_version = models.PositiveIntegerField(default=0)
    draft_criteria = models.JSONField(default=list)
    last_position = models.PositiveIntegerField(default=0)
    edits = models.PositiveBigIntegerField(default=0)  # Rises with every write to its tasks.
    # The name under which `context evals run` finds this dataset again.
    run_name = models.CharField(max_length=200, blank=True)
    archived_at = models.DateTimeField(null=True)
    workflows = models.ManyToManyField(Workflow, related_name="datasets")

    @property
    def draft_version(self) -> int:
        return self.latest_version + 1


class Version(PublicModel, Counted):
    """A saved state of a dataset. It never changes."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    message = models.CharField(max_length=500, blank=True)
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    criteria = models.JSONField()
    task_count = models.PositiveIntegerField()
    # So that reading it need not step over the tasks that were removed before, or added since.
    first_position = models.PositiveIntegerField(default=0)
    last_position = models.PositiveIntegerField(default=2**31 - 1)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["dataset", "number"], name="version_number_unique"),
        )

    def tasks(self) -> "RevisionQuerySet":
        span = (self.first_position, self.last_position)
        within = Revision.objects.filter(dataset_id=self.dataset_id, position__range=span)
        return within.at(self.number)


class RevisionQuerySet(models.QuerySet["Revision"]):
    def current(self) -> Self:
        """As the draft has them."""
        return self.filter(until_version=None)

    def at(self, version: int) -> Self:
        alive = Q(until_version=None) | Q(until_version__gt=version)
        return self.filter(alive, first_version__lte=version)


class Revision(models.Model):
    """A task's content from `first_version` up to, but not including, `until_version`.

    The draft is simply the version after the latest, so saving it copies nothing.
    """

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="revisions", db_index=False)
    task_id = models.UUIDField()
    position = models.PositiveIntegerField()
    first_version = models.PositiveIntegerField()
    until_version = models.PositiveIntegerField(null=True)
    key = models.TextField(blank=True)  # The file's own id for the task.
    earlier_messages = models.JSONField(default=list)
    prompt = models.TextField()
    golden = models.TextField(null=True)  # noqa: DJ001
    context = models.JSONField(default=dict)
    metadata = models.JSONField(default=dict)
    criteria = models.JSONField(default=list)
    input_files = models.JSONField(default=list)
    expected_files = models.JSONField(default=list)
    origin = models.JSONField(null=True)  # The trace that it was copied from, if any.

    objects = RevisionQuerySet.as_manager()

    class Meta:
        verbose_name = "task"
        constraints = (
            models.UniqueConstraint(fields=["task_id", "first_version"], name="revision_unique"),
        )
        indexes = (
            models.Index(
                fields=["dataset"], name="revision_copied", condition=Q(origin__isnull=False)
            ),
            models.Index(
                fields=["dataset"],
                name="revision_own_criteria",
                condition=Q(until_version=None) & ~Q(criteria=[]),
            ),
            models.Index(
                fields=["dataset"], name="revision_expects_files", condition=~Q(expected_files=[])
            ),
            models.Index(fields=["dataset", "position"], name="revision_order"),
            models.Index(
                fields=["dataset", "position"],
                name="revision_current",
                condition=Q(until_version=None),
            ),
            models.Index(fields=["dataset", "first_version", "position"], name="revision_added"),
            models.Index(
                fields=["dataset", "until_version", "position"],
                name="revision_retired",
                condition=Q(until_version__isnull=False),
            ),
        )

    @property
    def messages(self) -> list[Message]:
        return [*self.earlier_messages, {"role": "user", "content": self.prompt}]
