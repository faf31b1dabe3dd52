from apps.core.idempotency import delete_old_replies
from apps.core.jobs import record_heartbeat, ticker
from apps.core.uploads import delete_old_uploads

ticker.every(3)(record_heartbeat)
ticker.every(3600)(delete_old_uploads)
ticker.every(3600)(delete_old_replies)
