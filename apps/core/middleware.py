from contextlib import suppress
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.core.api_errors import API_PATHS, api_refusal
from apps.core.jobs import live_workers
from apps.core.logs import Handler


def storable_query(get_response: Handler) -> Handler:
    """U+0000 in a search word would otherwise fail in the database driver."""

    def middleware(request: HttpRequest) -> HttpResponse:
        query = request.META.get("QUERY_STRING", "")
        request.META["QUERY_STRING"] = query.replace("%00", "%EF%BF%BD")
        return get_response(request)

    return middleware


def read_only_api(get_response: Handler) -> Handler:
    """Also puts the other APIs' refusals of a method into JSON, as all their errors are."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method != "GET" and request.path_info.startswith("/api/v1/evals/"):
            allowed, message = "GET", "This API only reads. Writes are under /api/v1/manage."
        else:
            response = get_response(request)
            if response.status_code != 405 or not request.path_info.startswith(API_PATHS):
                return response
            allowed = response.get("Allow", "")
            message = f"This address takes {allowed}."
        refusal = api_refusal(request, 405, message)
        refusal["Allow"] = allowed
        return refusal

    return middleware


def worker_news(get_response: Handler) -> Handler:
    """Tells a page that is polling whether there is a worker for it to wait on."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.headers.get("X-Polling") and response.status_code == 200:
            response["X-Has-Worker"] = int(live_workers().exists())
        return response

    return middleware


def reader_time_zone(get_response: Handler) -> Handler:
    """Pages show times in the zone that the browser put in a cookie. The API stays in UTC."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = None
        with suppress(KeyError, ValueError, OSError):
            zone = ZoneInfo(unquote(request.COOKIES["evals_zone"]))
        with timezone.override(zone):
            return get_response(request)

    return middleware
