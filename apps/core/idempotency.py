import hashlib
from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.core.errors import ApiError
from apps.core.models import IdempotentReply

KEPT_FOR = timedelta(hours=24)
LONGEST_KEY = 255


def reply_once(
    request: HttpRequest, *, caller_id: UUID, respond: Callable[[], HttpResponse]
) -> HttpResponse:
    """Replays the first success for a repeated `Idempotency-Key`."""
    key = request.headers.get("Idempotency-Key")
    if key is None:
        return respond()
    if not key.strip():
        raise ApiError(400, "The Idempotency-Key is blank.", "idempotency_key_empty")
    if len(key) > LONGEST_KEY:
        raise ApiError(400, f"An Idempotency-Key has at most {LONGEST_KEY} characters.")
    digest = hashlib.sha256(request.get_full_path().encode() + request.body).hexdigest()
    # The reply commits with the work, and the unique key makes a racing twin wait for both.
    with transaction.atomic():
        reply, first = IdempotentReply.objects.get_or_create(
            caller_id=caller_id, key=key, defaults={"request_digest": digest}
        )
        if first:
            response = respond()
            reply.status, reply.body = response.status_code, response.content
            reply.save()
            return response
    if reply.request_digest != digest:
        message = "This Idempotency-Key was used for a different request."
        raise ApiError(409, message, "idempotency_key_reused")
    return HttpResponse(bytes(reply.body), status=reply.status, content_type="application/json")


def delete_old_replies() -> None:
    IdempotentReply.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
