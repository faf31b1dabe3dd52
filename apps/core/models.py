from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from apps.core import fields  # noqa: F401 (it registers a lookup)
from apps.core.ids import new_id


class PublicModel(models.Model):
    """A row that users name by its id."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True


class Worker(models.Model):
    """A worker process, as of its last tick."""

    id = models.UUIDField(primary_key=True)
    host = models.TextField()
    seen_at = models.DateTimeField()


class Upload(PublicModel):
    """A file kept between its upload and its import."""

    workspace_id = models.UUIDField()
    name = models.CharField(max_length=255)
    file = models.FileField(upload_to="uploads")


class UnusedFile(models.Model):
    """A stored file that no row has named at any sweep since `found_at`."""

    id = models.UUIDField(primary_key=True)
    workspace_id = models.UUIDField(db_index=True)
    found_at = models.DateTimeField(auto_now_add=True)


class Operation(PublicModel):
    """A piece of long work, such as an import. See `operations`."""

    class Status(models.TextChoices):
        RUNNING = "RUNNING"
        COMPLETED = "COMPLETED"
        FAILED = "FAILED"
        STOPPED = "STOPPED"

    workspace_id = models.UUIDField()
    user_id = models.UUIDField(null=True)
    kind = models.CharField(max_length=60)
    title = models.TextField()
    arguments = models.JSONField(encoder=DjangoJSONEncoder)
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING, db_index=True)
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    summary = models.TextField(blank=True)
    path = models.TextField(blank=True)
    result = models.JSONField(encoder=DjangoJSONEncoder, default=dict)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    @property
    def seconds_left(self) -> float | None:
        if self.finished_at or not (self.done and self.started_at):
            return None
        spent = (timezone.now() - self.started_at).total_seconds()
        return max(spent / self.done * (self.total - self.done), 0)


class IdempotentReply(models.Model):
    """The first successful reply to a request that carried an `Idempotency-Key`."""

    caller_id = models.UUIDField()
    key = models.CharField(max_length=255)
    request_digest = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(null=True)
    body = models.BinaryField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["caller_id", "key"], name="idempotency_key_unique"),
        )
