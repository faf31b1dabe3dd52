from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower

from apps.accounts.models import User, Workspace, WorkspaceModel
from apps.traces.models import GOES_WITH_IT, Session, Turn


class Workflow(WorkspaceModel):
    """A kind of work. A chat's workflows are its session's labels, the best match first."""

    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    examples = ArrayField(models.TextField(), default=list)
    # By an example's digest, the end users whose words it is. Erasure needs it after retention.
    example_users = models.JSONField(default=dict)
    # Its rules: every chat of these agents and skills, by the names that traces give them.
    agents = ArrayField(models.TextField(), default=list)
    skills = ArrayField(models.TextField(), default=list)
    archived_at = models.DateTimeField(null=True)
    merged_into = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = (
            models.UniqueConstraint(
                "workspace", Lower("name"), condition=Q(archived_at=None), name="workflow_unique"
            ),
        )


class Taxonomy(models.Model):
    """How far a workspace's past chats have caught up with its workflows."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="+")
    version = models.BigIntegerField(default=0)  # It rises with whatever changes the filing.
    changed_at = models.DateTimeField(null=True)
    applied_version = models.BigIntegerField(default=0)
    # The walk over past chats that is under way, newest first.
    walk_version = models.BigIntegerField(default=0)
    walk_cursor = models.TextField(blank=True)
    walk_started_at = models.DateTimeField(null=True)
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    is_stopped = models.BooleanField(default=False)

    @property
    def is_walking(self) -> bool:
        return self.walk_version > self.applied_version


class ModelState(models.Model):
    """What workers last found of an embedding model, for pages to show."""

    name = models.TextField(primary_key=True)
    problem = models.TextField(blank=True)
    checked_at = models.DateTimeField(auto_now=True)


class Unfiled(models.Model):
    """A finished turn whose chat waits to be filed."""

    turn = models.OneToOneField(Turn, primary_key=True, related_name="+", **GOES_WITH_IT)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")


class Meaning(models.Model):
    """What a chat's user said, as vectors, so that filing it again needs no model."""

    session = models.OneToOneField(Session, primary_key=True, related_name="+", **GOES_WITH_IT)
    model = models.TextField()
    vectors = models.BinaryField()
    source = models.TextField()  # Tells whether the turns that they came from have changed.


class Decision(WorkspaceModel):
    """A person's word on whether a chat belongs to a workflow. It stands, and it teaches."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="decisions")
    session = models.ForeignKey(Session, related_name="+", **GOES_WITH_IT)
    belongs = models.BooleanField()
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    # On a match that Review drew at random. Only these measure precision.
    is_sampled = models.BooleanField(default=False)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["workflow", "session"], name="decided_once"),
        )


class Suggestion(WorkspaceModel):
    """A group of unclassified chats. It holds no text of theirs but its name and description."""

    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    session_ids = ArrayField(models.UUIDField())  # The most typical first.
    size = models.PositiveIntegerField()
    is_rejected = models.BooleanField(default=False)
