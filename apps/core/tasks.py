from uuid import UUID

from celery import shared_task

from apps.core import keeping, operations
from apps.core.idempotency import delete_old_replies
from apps.core.jobs import record_heartbeat, ticker
from apps.core.uploads import delete_old_uploads

ticker.every(3)(record_heartbeat)
ticker.every(3600)(delete_old_uploads)
ticker.every(3600)(delete_old_replies)
ticker.every(3600)(keeping.delete_expired)
ticker.every(10)(operations.requeue_operations)


@shared_task(name="core.perform")
def perform(operation_id: str) -> None:
    operations.perform(UUID(operation_id))
