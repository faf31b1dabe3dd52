from functools import cached_property

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from apps.accounts.actors import Actor
from apps.accounts.models import User, WorkspaceModel
from apps.core.fields import Exact
from apps.core.models import PublicModel
from apps.grading.models import LibraryCriterion
from apps.traces.models import GOES_WITH_IT, Turn
from apps.workflows.models import Workflow


class Monitor(WorkspaceModel):
    name = models.CharField(max_length=200)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    revision = models.PositiveIntegerField(default=1)
    pass_mark = models.FloatField()
    definitions = models.JSONField(default=list)  # Its own criteria.
    judge_model = models.CharField(max_length=300, blank=True)
    daily_cap = Exact(null=True)
    is_paused = models.BooleanField(default=False)
    problem = models.TextField(blank=True)  # Why nothing can be graded just now.
    retry_at = models.DateTimeField(null=True)
    encrypted_webhook = models.TextField(blank=True)  # Slack's address is itself the secret.
    emails = ArrayField(models.EmailField(), default=list)
    archived_at = models.DateTimeField(null=True)
    backfills = models.PositiveIntegerField(db_default=0)  # How many were started.

    @cached_property
    def obstacle(self) -> str:
        targets = self.targets.all()
        if targets and all(each.workflow and each.workflow.archived_at for each in targets):
            return "Every workflow that it watches is archived. Restore one, or change its targets."
        return self.problem

    def named_for(self, actor: Actor) -> str:
        if self.workspace not in actor.workspaces:
            return "A monitor in another workspace"
        return f"The monitor “{self.name}” in {self.workspace.name}"


class Binding(models.Model):
    """A library criterion that a monitor uses as it stands at each moment."""

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="bindings")
    criterion = models.ForeignKey(LibraryCriterion, models.PROTECT, related_name="bindings")
    weight = models.FloatField(default=1)


class Target(models.Model):
    class Kind(models.TextChoices):
        TRACES = "traces", "All traces"
        AGENT = "agent"
        SKILL = "skill"
        WORKFLOW = "workflow"

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="targets")
    kind = models.CharField(max_length=10, choices=Kind)
    given_id = models.TextField(blank=True)  # An agent's or a skill's, as it was given.
    name = models.TextField(blank=True)  # As traces give it.
    workflow = models.ForeignKey(Workflow, models.CASCADE, null=True, related_name="+")
    sample_percent = models.FloatField()
    environment = models.TextField(blank=True)
    tag = models.TextField(blank=True)


class Pattern(models.Func):
    """A hash of a result's grades, without what differs each time."""

    template = """hashtextextended(jsonb_path_query_array(%(expressions)s,
        '$[*].keyvalue() ? (@.key != "reason" && @.key != "sessionId").value')::text, 0)"""


class Result(models.Model):
    """One sampled request. The row is made once, and graded under a lease."""

    class State(models.TextChoices):
        WAITING = "waiting"
        PASSED = "passed"
        FAILED = "failed"
        ERROR = "error"
        SKIPPED = "skipped"  # By a spend cap.

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="results", db_index=False)
    turn = models.ForeignKey(Turn, related_name="+", **GOES_WITH_IT)
    at = models.DateTimeField()  # When the request began.
    session_id = models.UUIDField()  # Its turn's, which saves the figures a join.
    is_backfill = models.BooleanField(db_default=False)
    state = models.CharField(max_length=10, choices=State, db_default=State.WAITING.value)
    lease_id = models.UUIDField(null=True)
    leased_until = models.DateTimeField(null=True)
    tries = models.PositiveSmallIntegerField(db_default=0)

    graded_at = models.DateTimeField(null=True)
    revision = models.PositiveIntegerField(null=True)
    score = models.FloatField(null=True)
    # Each has name, weight, score, passed, reason, sessionId, and for a judge, fingerprint.
    grades = models.JSONField(null=True)
    # Figures count results by this, and read the grades of only one of each.
    pattern = models.GeneratedField(
        expression=Pattern("grades"), output_field=models.BigIntegerField(), db_persist=True
    )
    cost = Exact(null=True)
    unpriced_calls = models.PositiveIntegerField(db_default=0)
    # While it has no outcome: the verdicts already paid for, by their judges' fingerprints.
    kept = models.JSONField(null=True)
    # It is graded again if a late span brings the answer, or the judge's provider comes back.
    lacked_answer = models.BooleanField(db_default=False)
    met_outage = models.BooleanField(db_default=False)
    # Set once alerts have looked at it. They count a session's first grade only.
    is_watched = models.BooleanField(db_default=False)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["monitor", "turn"], name="graded_once"),)
        indexes = (
            models.Index(
                fields=["monitor", "at"],
                include=["state", "cost", "unpriced_calls", "session_id", "pattern", "id"],
                name="result_time",
            ),
            models.Index(fields=["monitor", "state", "at"], name="result_state"),
            models.Index(fields=["monitor", "graded_at"], name="result_graded"),
            models.Index(fields=["monitor"], name="result_outage", condition=Q(met_outage=True)),
            models.Index(
                fields=["monitor", "is_backfill", "id"],
                name="result_waiting",
                condition=Q(state="waiting"),
            ),
            models.Index(
                fields=["monitor", "graded_at"],
                name="result_unwatched",
                condition=Q(is_watched=False, is_backfill=False, state__in=("passed", "failed")),
            ),
        )


class Watch(models.Model):
    """The state of a monitor's test for a fall in its pass rate."""

    monitor = models.OneToOneField(Monitor, models.CASCADE, primary_key=True, related_name="watch")
    grading = models.CharField(max_length=64)  # A digest of what grades. A change starts afresh.
    state = models.JSONField()


class Alert(PublicModel):
    class Kind(models.TextChoices):
        FELL = "fell"
        RECOVERED = "recovered"
        CLOSED = "closed"  # With no recovery: the baseline is being learnt again.

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="alerts")
    kind = models.CharField(max_length=10, choices=Kind)
    baseline_rate = models.FloatField()
    rate = models.FloatField()
    sessions = models.PositiveIntegerField()
    # The channels that have yet to take it: "webhook" and "email".
    undelivered = ArrayField(models.CharField(max_length=10), default=list)
    tries = models.PositiveSmallIntegerField(default=0)
    retry_at = models.DateTimeField(null=True, db_index=True)
    problem = models.TextField(blank=True)
