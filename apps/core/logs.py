"""One line for each event: JSON for a collector, or text on a terminal."""

import logging
import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from uuid import uuid4

from django.core.signals import got_request_exception
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.urls import ResolverMatch

from apps.core import metrics

Handler = Callable[[HttpRequest], HttpResponse]
logger = logging.getLogger("evals.request")
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
GIVEN_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
SLOW_SECONDS = 5


class RequestIds(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        if current := request_id.get():
            record.request_id = current
        return True


@receiver(got_request_exception)
def log_fault(**_: object) -> None:
    """In place of Django's own line, which holds the request's address."""
    logger.exception("The request met a fault")


def observed(get_response: Handler) -> Handler:
    """Gives each request an id, a line in the log and a place in the metrics."""

    def middleware(request: HttpRequest) -> HttpResponse:
        began, given = time.perf_counter(), request.headers.get("X-Request-ID", "")
        token = request_id.set(own := given if GIVEN_ID.fullmatch(given) else uuid4().hex)
        try:
            response = get_response(request)
            response["X-Request-ID"] = own
            _record(request, response.status_code, time.perf_counter() - began)
            return response
        finally:
            request_id.reset(token)

    return middleware


def _part(match: ResolverMatch | None) -> str:
    return "other" if match is None else match.namespace or match.url_name or "other"


def _record(request: HttpRequest, status: int, seconds: float) -> None:
    match = request.resolver_match
    metrics.REQUESTS.labels(_part(match), status // 100 * 100).observe(seconds)
    # The route's pattern, never the address: that can hold an invitation or what someone sought.
    route = f"/{match.route}" if match else ""
    is_notable = (status >= 500 and route != "/healthz") or seconds > SLOW_SECONDS
    facts = {
        "method": request.method,
        "route": route,
        "status": status,
        "ms": round(seconds * 1000),
    }
    level = logging.WARNING if is_notable else logging.INFO
    logger.log(level, "%s %s answered %s in %s ms", *facts.values(), extra=facts)
