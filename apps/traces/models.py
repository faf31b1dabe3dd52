"""Sessions, turns and calls. The narrow columns live here; message text lives in `Body`."""

from typing import Any
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Upper

from apps.accounts.models import Workspace, WorkspaceModel, WorkspaceQuerySet
from apps.agents.prices import Usage
from apps.core.fields import Exact

# Intake writes in bulk, where checking and indexing each foreign key would double the cost.
UNCHECKED: dict[str, Any] = {
    "on_delete": models.DO_NOTHING,
    "db_constraint": False,
    "db_index": False,
}
# For later apps' rows about a turn or a session. Removal deletes them along with it.
GOES_WITH_IT: dict[str, Any] = {"on_delete": models.CASCADE, "db_constraint": False}


class Source(models.TextChoices):
    REAL = "real", "Real work"
    RUN = "run", "Runs"
    JUDGE = "judge", "Judges"
    TEST = "test", "Provider tests"


class Kind(models.TextChoices):
    MODEL = "model"
    EMBEDDING = "embedding"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    AGENT = "agent"
    CHECK = "check"  # A guardrail or an evaluator.
    OTHER = "other"


class Summary(models.Model):
    """What a session and a turn both say about their calls."""

    workspace = models.ForeignKey(Workspace, related_name="+", **UNCHECKED)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    busy_ms = models.BigIntegerField(default=0)  # A session's leaves out the time between turns.
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    reasoning_tokens = models.BigIntegerField(default=0)
    call_count = models.IntegerField(default=0)
    model_calls = models.IntegerField(default=0)
    errors = models.IntegerField(default=0)
    unpriced_calls = models.IntegerField(default=0)
    cost = Exact(null=True)
    source = models.CharField(max_length=10, choices=Source)
    agent = models.TextField()
    user_id = models.TextField()
    title = models.TextField()
    facets = ArrayField(models.TextField(), default=list)  # Such as "model=gpt-4o". Sorted.

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        abstract = True

    @property
    def seconds(self) -> float:
        return self.busy_ms / 1000

    @property
    def cache_share(self) -> float | None:
        return self.cache_read_tokens / self.input_tokens if self.input_tokens else None

    def facet(self, key: str) -> list[str]:
        return [each[len(key) + 1 :] for each in self.facets if each.startswith(f"{key}=")]


class Session(Summary):
    id = models.UUIDField(primary_key=True)
    external_id = models.TextField()
    # Its start as first stored. A late span can move `started_at`, and would upset a walk.
    listed_at = models.DateTimeField()
    turn_count = models.IntegerField(default=0)

    class Meta:
        verbose_name = "trace session"
        indexes = (
            models.Index(fields=["workspace", "source", "listed_at", "id"], name="session_order"),
            models.Index(fields=["workspace", "listed_at"], name="session_order_any_source"),
            models.Index(fields=["workspace", "source", "ended_at"], name="session_end"),
            GinIndex(fields=["facets"], name="session_facets", gin_pending_list_limit=256),
        )


class Turn(Summary):
    """One request in a session: an OpenTelemetry trace."""

    trace_id = models.UUIDField()
    session = models.ForeignKey(Session, related_name="turns", **UNCHECKED)
    environment = models.TextField()
    release = models.TextField()
    skill = models.TextField()
    skill_version = models.TextField()
    has_root = models.BooleanField(default=False)
    # For each of `summaries.FACTS`, the span that it came from.
    suppliers = ArrayField(models.BigIntegerField(null=True))
    input_span = models.BigIntegerField(null=True)
    output_span = models.BigIntegerField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["trace_id", "workspace"], name="turn_trace_unique"),
        )
        indexes = (
            models.Index(fields=["session", "started_at"], name="turn_in_session"),
            models.Index(fields=["workspace", "source", "started_at"], name="turn_start"),
        )


class Unfinished(models.Model):
    """A real turn that may still get spans. See `finishing`."""

    turn = models.OneToOneField(Turn, primary_key=True, related_name="+", **GOES_WITH_IT)
    workspace_id = models.UUIDField()
    trace_id = models.UUIDField()
    due_at = models.DateTimeField(db_index=True)


class Call(models.Model):
    """One step of a turn: a span. `spans.Span` explains the columns."""

    pk = models.CompositePrimaryKey("turn_id", "span_id")
    workspace = models.ForeignKey(Workspace, related_name="+", **UNCHECKED)
    turn = models.ForeignKey(Turn, related_name="calls", **UNCHECKED)
    span_id = models.BigIntegerField()
    parent_id = models.BigIntegerField(null=True)
    body_id = models.BigIntegerField()
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    input_tokens = models.IntegerField(null=True)
    output_tokens = models.IntegerField(null=True)
    cache_read_tokens = models.IntegerField()
    cache_write_tokens = models.IntegerField()
    reasoning_tokens = models.IntegerField()
    is_counted = models.BooleanField()
    is_model_call = models.BooleanField()
    is_unpriced = models.BooleanField()
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.TextField()
    provider = models.TextField()
    model = models.TextField()
    requested_model = models.TextField()
    error = models.TextField()
    cost = Exact(null=True)
    rates = models.TextField()

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        indexes = (
            models.Index(
                fields=["workspace", "started_at"],
                name="call_order",
                condition=Q(is_model_call=True),
            ),
        )

    @property
    def usage(self) -> Usage:
        return Usage(
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            self.reasoning_tokens,
        )


class Body(models.Model):
    """The attributes of the spans that one batch brought for one turn, compressed together."""

    data = models.BinaryField()


class Words(models.Model):
    """What was said in a turn, for search. Apart, so that a turn's totals change cheaply."""

    turn = models.OneToOneField(Turn, models.DO_NOTHING, primary_key=True, db_constraint=False)
    session_id = models.UUIDField(db_index=True)
    words = SearchVectorField()

    class Meta:
        indexes = (GinIndex(fields=["words"], name="words_search", gin_pending_list_limit=2048),)


class Rollup(models.Model):
    """Sums over a UTC day, an hour, or a quarter of one, which any time zone's days divide into.

    Writers only add rows, negative ones too, so they never wait for each other. A job merges
    each of those into one row of every length.
    """

    workspace = models.ForeignKey(Workspace, related_name="+", **UNCHECKED)
    at = models.DateTimeField()
    requests = models.BigIntegerField()
    failed = models.BigIntegerField()
    model_calls = models.BigIntegerField()
    priced = models.BigIntegerField()
    unpriced_calls = models.BigIntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    cache_read_tokens = models.BigIntegerField()
    minutes = models.SmallIntegerField(db_default=0)  # 0 for a quarter that is not merged yet.
    source = models.CharField(max_length=10, choices=Source)
    environment = models.TextField()
    agent = models.TextField()
    dimension = models.TextField()  # Empty for the rows that cover everything.
    value = models.TextField()
    cost = Exact()
    latencies = Exact()  # A histogram: see `latency`.

    class Meta:
        indexes = (
            models.Index(
                fields=["workspace", "source", "dimension", "minutes", "at", "value"],
                name="rollup_range",
            ),
            models.Index(fields=["id"], name="rollup_unmerged", condition=Q(minutes=0)),
        )


# The `ref` of the workflow label on a chat that was filed, and fitted no workflow.
UNCLASSIFIED = UUID(int=0)


class Label(models.Model):
    """A later app's mark on a session or one of its turns, for the lists to show and filter by."""

    class Kind(models.TextChoices):
        WORKFLOW = "workflow"
        FEEDBACK = "feedback"
        REVIEW = "review"
        MONITOR = "monitor"

    workspace = models.ForeignKey(Workspace, related_name="+", **UNCHECKED)
    session = models.ForeignKey(Session, related_name="labels", **UNCHECKED)
    turn = models.ForeignKey(Turn, related_name="labels", null=True, **UNCHECKED)
    kind = models.CharField(max_length=10, choices=Kind)
    ref = models.UUIDField()  # The id of the workflow, monitor or other thing that marked it.
    name = models.TextField()
    value = models.TextField()

    class Meta:
        indexes = (
            models.Index(
                fields=["session", "kind"], include=["ref", "value", "turn"], name="label_session"
            ),
            models.Index(Upper("name"), name="label_name"),
            models.Index(fields=["workspace", "kind", "ref"], name="label_kind"),
        )


class Policy(models.Model):
    """What a workspace keeps of its traces. With no row, the defaults hold."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="+")
    retention_days = models.PositiveIntegerField(null=True, blank=True)
    mask_secrets = models.BooleanField(default=True)
    mask_emails = models.BooleanField(default=False)
    mask_cards = models.BooleanField(default=False)
    patterns = models.TextField(blank=True)


class SavedView(WorkspaceModel):
    name = models.CharField(max_length=80)
    query = models.TextField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["workspace", "name"], name="saved_view_unique"),
        )
