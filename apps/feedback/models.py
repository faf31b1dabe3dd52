from functools import cached_property

from django.db import models
from django.db.models import Q

from apps.accounts.models import Organization, User, Workspace, WorkspaceModel
from apps.agents.models import Skill
from apps.core.models import PublicModel
from apps.datasets.models import Dataset
from apps.feedback.questions import Question
from apps.grading.models import LibraryCriterion
from apps.runs.models import Attempt
from apps.traces.models import GOES_WITH_IT, Turn


class AboutAnswer(models.Model):
    """An answer is a traced turn's or a run's attempt's."""

    turn = models.ForeignKey(Turn, null=True, related_name="+", **GOES_WITH_IT)
    attempt = models.ForeignKey(Attempt, models.CASCADE, null=True, related_name="+")

    class Meta:
        abstract = True

    @property
    def subject(self) -> dict[str, int | None]:
        """Finds, or makes, other rows about the same answer."""
        return {"turn_id": self.turn_id, "attempt_id": self.attempt_id}


class Feedback(WorkspaceModel, AboutAnswer):
    """What one person said of one thing. `turn` stays empty until the trace has arrived."""

    class About(models.TextChoices):
        SESSION = (
            "session"  # It hangs on one of its turns, since a late span can replace a session.
        )
        TURN = "turn"
        CALL = "call"
        ATTEMPT = "attempt"

    about = models.CharField(max_length=10, choices=About)
    trace_id = models.UUIDField(null=True)
    span_id = models.BigIntegerField(null=True)
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    user_id = models.TextField(blank=True)  # The application's end user, or the author's email.
    score = models.FloatField(null=True)
    positive = models.BooleanField(null=True)
    comment = models.TextField(blank=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        indexes = (
            models.Index(fields=["workspace", "created_at", "id"], name="feedback_order"),
            models.Index(fields=["trace_id"], name="feedback_trace"),
        )


class Scorecard(PublicModel):
    """With skills it is their rubric; else it serves its workspace, or with none, all of them."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="scorecards")
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="+")
    skills = models.ManyToManyField(Skill, related_name="scorecards")
    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    is_active = models.BooleanField(default=True)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    latest_version = models.PositiveIntegerField(default=0)

    @cached_property
    def latest(self) -> "ScorecardVersion":
        return self.versions.get(number=self.latest_version)


class ScorecardVersion(PublicModel):
    """It never changes."""

    scorecard = models.ForeignKey(Scorecard, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    stored_questions = models.JSONField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["scorecard", "number"], name="scorecard_version"),
        )

    @cached_property
    def questions(self) -> list[Question]:
        return [Question.model_validate(each) for each in self.stored_questions]


class Queue(WorkspaceModel):
    name = models.CharField(max_length=100)
    scorecard = models.ForeignKey(Scorecard, models.RESTRICT, related_name="queues")
    ratings_needed = models.PositiveSmallIntegerField(default=1)
    dataset = models.ForeignKey(Dataset, models.SET_NULL, null=True, related_name="+")
    # With a sample rate, it keeps taking new requests that this trace filter finds.
    trace_query = models.TextField(blank=True)
    sample_percent = models.FloatField(null=True)
    archived_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "review queue"


class Assignment(models.Model):
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="assignments")
    reviewer = models.ForeignKey(User, models.CASCADE, related_name="+")
    # No item up to this one has a slot for them, so the search for their next starts after it.
    passed_item = models.BigIntegerField(default=0)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["queue", "reviewer"], name="assigned_once"),)


class Item(AboutAnswer):
    """An answer in a queue. Items are served in the order of their ids."""

    queue = models.ForeignKey(Queue, models.CASCADE, related_name="items", db_index=False)
    is_random = models.BooleanField()  # Drawn with no regard to how it went.
    taken = models.PositiveSmallIntegerField(db_default=0)  # Slots, held or used.
    rated = models.PositiveSmallIntegerField(db_default=0)

    class Meta:
        indexes = (
            models.Index(fields=["queue", "id"], name="item_order"),
            models.Index(fields=["queue", "taken", "rated", "id"], name="item_slots"),
        )


class Rating(WorkspaceModel, AboutAnswer):
    """One reviewer's scorecard for one answer, from when they open it."""

    class State(models.TextChoices):
        OPEN = "open"
        LAPSED = "lapsed"  # Left open so long that its slot was freed.
        SKIPPED = "skipped"
        SUBMITTED = "submitted"

    scorecard = models.ForeignKey(Scorecard, models.RESTRICT, related_name="ratings")
    version = models.ForeignKey(ScorecardVersion, models.RESTRICT, related_name="+", db_index=False)
    reviewer = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    queue = models.ForeignKey(
        Queue, models.SET_NULL, null=True, related_name="ratings", db_index=False
    )
    item = models.ForeignKey(
        Item, models.SET_NULL, null=True, related_name="ratings", db_index=False
    )
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    touched_at = models.DateTimeField(auto_now=True)
    draft = models.JSONField(null=True)  # The form, as last typed.

    # By question key: a bool, an option's index, a list of those, or text. Blanks are left out.
    answers = models.JSONField(default=dict)
    score = models.FloatField(null=True)
    submitted_at = models.DateTimeField(null=True)
    is_revised = models.BooleanField(default=False)  # Changed after it was submitted.
    # What they said before they had seen a judge's grade, once that may differ.
    blind_answers = models.JSONField(null=True)
    task_id = models.UUIDField(null=True)  # Made from its corrected answer.

    is_random = models.BooleanField(default=False)
    skill_version = models.TextField(blank=True)
    answered_at = models.DateTimeField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["item", "reviewer"], name="rated_once"),)
        indexes = (
            models.Index(fields=["queue", "reviewer", "created_at"], name="rating_history"),
            models.Index(fields=["queue"], name="rating_open", condition=~Q(state="submitted")),
            models.Index(
                fields=["scorecard", "workspace", "submitted_at", "id"],
                include=["touched_at", "turn"],
                name="rating_newest",
                condition=Q(state="submitted"),
            ),
        )

    @property
    def words(self) -> dict[str, str]:
        """By question key, in the wording that the reviewer saw."""
        answered = (each for each in self.version.questions if each.key in self.answers)
        return {each.key: each.in_words(self.answers[each.key]) or "(none)" for each in answered}

    @property
    def in_words(self) -> list[tuple[str, str]]:
        words = self.words
        return [
            (each.text, words[each.key]) for each in self.version.questions if each.key in words
        ]


class Calibration(WorkspaceModel):
    """A judge, tied to the scorecard question by which people say what it should have said."""

    scorecard = models.ForeignKey(Scorecard, models.CASCADE, related_name="calibrations")
    question_key = models.CharField(max_length=20)
    pass_from = models.FloatField(default=0.5)  # People pass an answer at this question score.
    definition = models.JSONField()
    model = models.CharField(max_length=300)  # Used where the definition names none.
    fingerprint = models.CharField(max_length=64)
    library_criterion = models.ForeignKey(
        LibraryCriterion, models.SET_NULL, null=True, related_name="+"
    )
    draft = models.JSONField(null=True)  # An edited definition, being tried.
    tuned_at = models.DateTimeField(null=True)  # When one was last saved.

    class Meta:
        verbose_name = "judge"


class Tuning(models.Model):
    """When a judge was saved from an edit. It outlasts the tie, which could else be made anew."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    fingerprint = models.CharField(max_length=64)
    tuned_at = models.DateTimeField()


class Judgement(AboutAnswer):
    """What a judge said of an answer outside a run: in a replay, or for a monitor."""

    fingerprint = models.CharField(max_length=64)
    name = models.CharField(max_length=100)
    score = models.FloatField(null=True)
    passed = models.BooleanField(null=True)
    reason = models.TextField()
    is_trial = models.BooleanField(db_default=False)  # Of an unsaved edit.
