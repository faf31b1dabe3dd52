"""What a JSON endpoint answers when it refuses a request."""

import math
from collections.abc import Callable
from typing import Any

import ninja
from django.core.exceptions import BadRequest, RequestDataTooBig, ValidationError
from django.db import OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import errors
from pydantic.alias_generators import to_camel

from apps.core.api import Problem, RateLimitedOut, json_response
from apps.core.disk import DiskFullError, is_full
from apps.core.errors import ApiError, RateLimitedError
from apps.core.paging import InvalidCursorError

API_PATHS = ("/api/", "/v1/")


def error_response(
    status: int, message: str, code: str | None = None, problems: dict[str, str] | None = None
) -> JsonResponse:
    body: dict[str, Any] = {"error": message, "code": code} if code else {"error": message}
    if status == 400:
        body["details"] = [Problem(path=k, message=v) for k, v in (problems or {}).items()]
    return json_response(body, status)


def api_refusal(request: HttpRequest, status: int, message: str) -> JsonResponse:
    """For a request that reached no endpoint. Clients of `/v1/agents` read `detail`."""
    if request.path_info.startswith("/v1/agents"):
        return json_response({"detail": message}, status)
    return error_response(status, message)


def explain(request: HttpRequest, error: Exception) -> HttpResponse:
    error = DiskFullError() if is_full(error) else error
    match error:
        case ApiError():
            problems = {error.parameter: error.message} if error.parameter else None
            return error_response(error.status, error.message, error.code, problems)
        case RateLimitedError():
            body = RateLimitedOut(retry_after_ms=math.ceil(error.seconds * 1000))
            response = json_response(body.model_dump(), 429)
            response["Retry-After"] = math.ceil(error.seconds)
            return response
        case errors.ValidationError():
            first_of_each = dict(map(_problem, reversed(error.errors)))
            problems = dict(reversed(first_of_each.items()))
            return error_response(400, "Invalid request", problems=problems)
        case ValidationError():
            return error_response(400, "\n".join(error.messages))
        case InvalidCursorError():
            return error_response(400, str(error), "INVALID_CURSOR", {"cursor": str(error)})
        case BadRequest():
            return error_response(400, str(error))
        case Http404():
            return error_response(404, str(error) or "Not found.")
        case errors.HttpError() if isinstance(error.__cause__, RequestDataTooBig):
            return error_response(413, "The request body is larger than the limit of 32 MiB.")
        case errors.HttpError() if isinstance(error.__cause__, ValueError):
            return error_response(400, f"The body cannot be read as JSON: {error.__cause__}.")
        case errors.HttpError():
            return error_response(error.status_code, str(error))
        case OperationalError():
            return error_response(503, "The database is not available. Try again shortly.")
    raise error


def _problem(found: dict[str, Any]) -> tuple[str, str]:
    source, argument, *inside = map(str, found["loc"])
    message = found["msg"].removeprefix("Value error, ")
    if source == "body":
        return ".".join(inside), message
    if source == "path":
        return to_camel(argument), message
    # A fault within a parameter comes after the name of the endpoint's own argument.
    parameter, *inside = inside or [argument]
    return parameter, f"{'.'.join(inside)}: {message}" if inside else message


def handle_errors(
    api: ninja.NinjaAPI, handler: Callable[[HttpRequest, Exception], HttpResponse] = explain
) -> None:
    for kind in (Exception, Http404, errors.HttpError, errors.ValidationError):
        api.add_exception_handler(kind, handler)  # type: ignore[arg-type]
