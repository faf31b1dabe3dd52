from django.db import models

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
