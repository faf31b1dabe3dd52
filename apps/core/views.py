import sys

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse

from apps.core import disk
from apps.core.api_errors import API_PATHS, api_refusal
from apps.core.jobs import live_workers
from apps.core.logs import request_id
from apps.core.pages import refusal_page


def health(request: HttpRequest) -> HttpResponse:
    try:
        database, worker = True, live_workers().exists()
    except DatabaseError:
        database = worker = False
    return JsonResponse({"database": database, "worker": worker}, status=200 if worker else 503)


def _refusal(request: HttpRequest, status: int, title: str, message: str) -> HttpResponse:
    if request.path_info.startswith(API_PATHS):
        return api_refusal(request, status, message)
    if request.headers.get("HX-Request"):
        return HttpResponse(message, status=status, content_type="text/plain")
    return refusal_page(request, status, title, message)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _refusal(request, 400, "Bad request", "This address or request could not be read.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _refusal(request, 403, "No access", str(exception) or "Your role does not allow this.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _refusal(request, 404, "Not found", "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    vars(request).pop("actor", None)  # The rail needs the database, which may be the fault.
    if disk.is_full(sys.exception()):
        return _refusal(request, 507, "The disk is full", disk.FULL)
    message = f"The server could not finish this. Its log says why, under {request_id.get()}."
    return _refusal(request, 500, "Something went wrong", message)
