"""Sessions, turns and calls. The narrow columns live here; message text lives in `Body`."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.agents.prices import Rates, Usage


class Source(models.TextChoices):
    REAL = "real", "Real work"
    RUN = "run", "Run"
    JUDGE = "judge", "Judge"
    TEST = "test", "Provider test"


class Kind(models.TextChoices):
    MODEL = "model"
    EMBEDDING = "embedding"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    AGENT = "agent"
    OTHER = "other"


class Money(models.DecimalField):
    """US dollars, exact to any number of places. Null is unknown."""

    def db_type(self, connection: object) -> str:
        return "numeric"

    def check(self, **kwargs: object) -> list:  # type: ignore[type-arg]
        return []


class Summary(models.Model):
    """What a session and a turn both say about their calls."""

    # Intake writes these tables in bulk, where checking each foreign key would double the cost.
    workspace = models.ForeignKey(
        Workspace, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False
    )
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cache_read_tokens = models.BigIntegerField()
    cache_write_tokens = models.BigIntegerField()
    reasoning_tokens = models.BigIntegerField()
    call_count = models.IntegerField()
    model_calls = models.IntegerField()
    errors = models.IntegerField()
    unpriced_calls = models.IntegerField()
    cost = Money(null=True)
    source = models.CharField(max_length=10, choices=Source)
    agent = models.TextField()
    title = models.TextField()

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        abstract = True

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds()

    @property
    def cache_share(self) -> float | None:
        return self.cache_read_tokens / self.input_tokens if self.input_tokens else None


class Session(Summary):
    id = models.UUIDField(primary_key=True)

    class Meta:
        verbose_name = "trace session"


class Turn(Summary):
    """One request in a session: an OpenTelemetry trace."""

    trace_id = models.UUIDField()
    session = models.ForeignKey(
        Session, models.DO_NOTHING, related_name="turns", db_constraint=False
    )

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["workspace", "trace_id"], name="turn_trace_unique"),
        )


class Call(models.Model):
    """One step of a turn: a span."""

    pk = models.CompositePrimaryKey("turn_id", "span_id")
    turn = models.ForeignKey(
        Turn, models.DO_NOTHING, related_name="calls", db_constraint=False, db_index=False
    )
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
    kind = models.CharField(max_length=10, choices=Kind)
    name = models.TextField()
    provider = models.TextField()
    model = models.TextField()
    error = models.TextField()
    cost = Money(null=True)
    price = ArrayField(Money(), null=True)

    @property
    def usage(self) -> Usage:
        return Usage(
            self.input_tokens,
            self.output_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            self.reasoning_tokens,
        )

    @property
    def rates(self) -> Rates | None:
        return Rates(*self.price) if self.price else None

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds()


class Body(models.Model):
    """The attributes of the spans that one batch brought for one turn, compressed together."""

    turn = models.ForeignKey(Turn, models.DO_NOTHING, related_name="bodies", db_constraint=False)
    data = models.BinaryField()
