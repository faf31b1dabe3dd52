from dataclasses import replace
from datetime import datetime
from functools import cached_property

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User, WorkspaceModel
from apps.agents.specs import AgentSpec
from apps.benchmarks.models import Axis, Benchmark
from apps.core.fields import Exact
from apps.core.ids import new_id
from apps.datasets.models import Revision, Version
from apps.engine.spending.budgets import MOST_OUTPUT_TOKENS, Payer
from apps.grading.models import CriterionRevision

# By how many workers an attempt has outlived. Suspects go last: a few at a time, and then alone.
SUSPECT_FROM, ALONE_FROM, BLAMED_FROM = 2, 3, 5


class Status(models.TextChoices):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    EVALUATING = "EVALUATING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    STOPPED = "STOPPED"


class StopReason(models.TextChoices):
    USER = "user"
    SPEND_CAP = "spend_cap"
    DECIDED = "decided"


class Outcome(models.TextChoices):
    NOT_RUN = "not_run", "Not run"
    AGENT_ERROR = "agent_error", "Agent error"
    FAILED = "failed", "Failed"
    JUDGE_ERROR = "judge_error", "Judge error"
    PASSED = "passed", "Passed"


class Run(WorkspaceModel):
    benchmark = models.ForeignKey(Benchmark, models.CASCADE, related_name="runs")
    number = models.PositiveIntegerField()
    started_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    # Frozen at the start.
    versions = models.ManyToManyField(Version, related_name="runs")
    axis = models.CharField(max_length=20, choices=Axis)
    axis_values = models.JSONField()
    judge_model = models.CharField(max_length=300, blank=True)
    criteria = models.JSONField(default=list)  # The evaluation's own.
    threshold = models.FloatField(null=True)
    repeats = models.PositiveSmallIntegerField()
    concurrency = models.PositiveIntegerField()
    timeout = models.FloatField()
    seed = models.BigIntegerField()
    task_count = models.PositiveIntegerField()
    tasks_without_criteria = models.PositiveIntegerField()
    unsaved_changes_left_out = models.BooleanField()
    max_output_tokens = models.PositiveIntegerField(default=MOST_OUTPUT_TOKENS)  # Under a cap.
    is_sequential = models.BooleanField(default=False)  # Its figures are valid at any stop.
    fail_on_regression = models.BooleanField(default=False)
    baseline_run = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")

    max_cost = Exact(null=True)
    stop_when_decided = models.BooleanField(default=False)
    decided_at_attempt = models.BigIntegerField(null=True)
    # After a regrade, the number of the version whose criteria apply, by its dataset's id.
    criteria_versions = models.JSONField(default=dict)

    status = models.CharField(max_length=12, choices=Status, default=Status.PENDING)
    stop_reason = models.CharField(max_length=12, choices=StopReason, blank=True)
    stop_note = models.TextField(blank=True)
    error = models.TextField(blank=True)
    grading_pass = models.PositiveSmallIntegerField(default=1)
    answered = models.PositiveIntegerField(default=0)
    done = models.PositiveIntegerField(default=0)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    # Attempts that a retry or a regrade leaves not run, and why the run had stopped before them.
    parked = models.PositiveIntegerField(default=0)
    parked_for = models.CharField(max_length=12, choices=StopReason, blank=True)
    resumed_at = models.DateTimeField(null=True)
    overruled_at = models.DateTimeField(null=True)  # The last overrule, or its undoing.
    seconds_before = models.FloatField(default=0)
    done_before = models.PositiveIntegerField(default=0)
    # An endpoint's spans may come after the run's end, and change its cost.
    awaits_spans = models.BooleanField(default=False)
    summary = models.JSONField(null=True)
    # When a tick next works out a large live run's summary, or counts late spans.
    summary_expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["benchmark", "number"], name="run_number_unique"),
        )
        indexes = (
            models.Index(fields=["created_at"], name="run_active", condition=Q(finished_at=None)),
            models.Index(fields=["finished_at"], name="run_late", condition=Q(awaits_spans=True)),
        )

    @cached_property
    def specs(self) -> list[AgentSpec]:
        return [AgentSpec.model_validate(value) for value in self.axis_values]

    @cached_property
    def payer(self) -> Payer:
        payer = Payer.of(self.workspace, *[self.budget] * (self.max_cost is not None))
        return replace(payer, most_output_tokens=self.max_output_tokens)

    @property
    def budget(self) -> str:
        return f"run:{self.id}"

    def graded_by(self) -> list[Version]:
        """The versions whose criteria apply."""
        return [
            each.dataset.versions.get(number=self.criteria_versions[str(each.dataset_id)])
            if self.criteria_versions
            else each
            for each in self.versions.all()
        ]

    @property
    def axis_noun(self) -> str:
        return self.get_axis_display().lower()

    @cached_property
    def short_labels(self) -> list[str]:
        """For narrow columns: without the provider, if all share it."""
        prefix = self.specs[0].label.partition(":")[0] + ":"
        shared = all(spec.label.startswith(prefix) for spec in self.specs)
        return [spec.label.removeprefix(prefix * shared) for spec in self.specs]

    @property
    def cell_count(self) -> int:
        return len(self.axis_values) * self.repeats

    @property
    def total(self) -> int:
        return self.task_count * self.cell_count

    @property
    def is_ending(self) -> bool:
        """Whether it has been told to make no more calls."""
        return bool(self.stop_reason or self.error or self.finished_at)

    @property
    def is_whole(self) -> bool:
        """Whether it ran all that it needed to."""
        is_decided = self.status == Status.STOPPED and self.stop_reason == StopReason.DECIDED
        return self.status == Status.COMPLETED or is_decided

    @property
    def settled_at(self) -> datetime | None:
        """Its end, or a later overrule. None while it is going."""
        return self.finished_at and max(self.finished_at, self.overruled_at or self.finished_at)

    @property
    def seconds(self) -> float | None:
        if self.started_at is None:
            return None
        latest = (self.finished_at or timezone.now()) - (self.resumed_at or self.started_at)
        return self.seconds_before + latest.total_seconds()

    @property
    def attempts_left(self) -> int:
        return self.total - self.done - self.parked

    @property
    def seconds_left(self) -> float | None:
        if self.done <= self.done_before or not self.seconds or self.is_ending:
            return None
        each = (self.seconds - self.seconds_before) / (self.done - self.done_before)
        return each * self.attempts_left


class GradingPass(models.Model):
    """How a run stood before a regrade. The pass's own grades stay too."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="earlier_passes")
    number = models.PositiveSmallIntegerField()
    judge_model = models.CharField(max_length=300, blank=True)
    criteria_versions = models.JSONField()
    summary = models.JSONField()
    replaced_at = models.DateTimeField(auto_now_add=True)


class Cell(models.Model):
    """One axis value at one repeat. Numbers run through a value's repeats, then the next's."""

    id = models.UUIDField(primary_key=True, default=new_id)
    run = models.ForeignKey(Run, models.CASCADE, related_name="cells")
    number = models.PositiveSmallIntegerField()

    class Meta:
        ordering = ("number",)
        constraints = (models.UniqueConstraint(fields=["run", "number"], name="cell_unique"),)


class Lease(models.Model):
    """A worker's share of a run's concurrency, and its sole right to the attempts it claimed."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="leases")
    slots = models.PositiveIntegerField()
    expires_at = models.DateTimeField()
    batches_written = models.PositiveIntegerField(default=0)


class Attempt(models.Model):
    """One task in one cell. Ids follow the run's shuffled order of work."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts", db_index=False)
    revision = models.ForeignKey(Revision, models.RESTRICT, related_name="attempts")
    task_number = models.PositiveIntegerField()
    cell_number = models.PositiveSmallIntegerField()
    # Means nothing once that lease is gone, so a lease ends without touching its attempts.
    lease_id = models.BigIntegerField(null=True)
    is_parked = models.BooleanField(db_default=False)
    crashes = models.PositiveSmallIntegerField(db_default=0)

    outcome = models.CharField(max_length=12, choices=Outcome, db_default=Outcome.NOT_RUN.value)
    is_outage = models.BooleanField(db_default=False)
    score = models.FloatField(null=True)
    answer = models.TextField(null=True)  # noqa: DJ001
    tool_calls = models.JSONField(null=True)
    output_files = models.JSONField(null=True)
    trace_id = models.UUIDField(null=True)  # Only of an endpoint, whose spans are looked up by it.
    error = models.TextField(db_default="")
    seconds = models.FloatField(null=True)
    session_id = models.UUIDField(null=True)
    cost = Exact(null=True)
    earlier_cost = Exact(null=True)  # The part of `cost` that tries before its session's had.
    judge_cost = Exact(null=True)
    unpriced_calls = models.PositiveIntegerField(db_default=0)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["run", "task_number", "cell_number"], name="attempt_unique"
            ),
        )
        indexes = (
            models.Index(
                fields=["run", "id"], name="attempt_waiting", condition=Q(outcome="not_run")
            ),
        )


class Grade(models.Model):
    """A criterion's verdict on an attempt. With no score, the criterion erred."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="grades", db_index=False)
    grading_pass = models.PositiveSmallIntegerField(null=True)  # None for an error since retried.
    # Checking this key would lock the same few rows for every grade, and they are never deleted.
    criterion = models.ForeignKey(
        CriterionRevision, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
    )
    score = models.FloatField(null=True)
    passed = models.BooleanField(null=True)
    reason = models.TextField()
    session_id = models.UUIDField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["attempt", "grading_pass", "criterion"], name="grade_unique"
            ),
        )


class Overrule(models.Model):
    """A person's verdict, which its grade now holds, and the criterion's, which it replaced."""

    grade = models.OneToOneField(Grade, models.CASCADE, primary_key=True, related_name="overrule")
    run = models.ForeignKey(Run, models.CASCADE, related_name="overrules")
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    reason = models.TextField()
    created_at = models.DateTimeField(auto_now=True)
    original_score = models.FloatField(null=True)
    original_passed = models.BooleanField(null=True)
