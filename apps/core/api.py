"""What every JSON endpoint shares: camelCase names, paging and error bodies."""

import json
import math
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar
from uuid import UUID

import ninja
from django.core.exceptions import BadRequest, RequestDataTooBig, ValidationError
from django.db import OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import errors
from ninja.parser import Parser
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from apps.core.errors import ApiError, RateLimitedError
from apps.core.paging import PAGE_SIZE, InvalidCursorError
from apps.core.text import parse_json, storable_json

T = TypeVar("T")
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Schema(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        from_attributes=True,
        json_schema_serialization_defaults_required=True,
    )


class Input(Schema):
    """A request body. A misspelt field is an error, never a silently ignored setting."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Paging(Schema):
    limit: int = Field(default=PAGE_SIZE, ge=1, le=100)
    cursor: str | None = None


class Paged(Schema, Generic[T]):
    items: list[T]
    next_cursor: str | None


def _one_array(values: Any) -> Any:
    if not isinstance(values, list) or len(values) != 1:
        return values
    if not isinstance(parsed := parse_json(values[0]), list):
        raise ValueError("give a JSON array, or repeat the parameter")
    return parsed


# A list in a query: a JSON array, or a repeated key. A lone plain value is refused.
Listed = Annotated[list[T], BeforeValidator(_one_array)]


class OperationOut(Schema):
    id: UUID
    status: str
    done: int
    total: int
    seconds_left: float | None
    finished_at: datetime | None
    summary: str
    path: str
    result: dict[str, Any]


def router(tag: str) -> ninja.Router:
    return ninja.Router(tags=[tag], by_alias=True)


class StorableJsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return storable_json(json.loads(request.body, parse_constant=_refuse_constant))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def error_response(status: int, message: str, **extra: object) -> JsonResponse:
    present = {name: value for name, value in extra.items() if value is not None}
    return JsonResponse({"error": message, **present}, status=status)


def explain(request: HttpRequest, error: Exception) -> HttpResponse:
    match error:
        case ApiError():
            return error_response(error.status, error.message, code=error.code)
        case RateLimitedError():
            wait = {"retryAfterMs": math.ceil(error.seconds * 1000)}
            response = error_response(429, "rate_limited", ok=False, scope="principal", **wait)
            response["Retry-After"] = math.ceil(error.seconds)
            return response
        case errors.ValidationError():
            details = [{"path": _path(each), "message": each["msg"]} for each in error.errors]
            return error_response(400, "Invalid request", details=details)
        case ValidationError():
            return error_response(400, "\n".join(error.messages))
        case InvalidCursorError():
            return error_response(400, str(error), code="INVALID_CURSOR")
        case BadRequest():
            return error_response(400, str(error))
        case Http404():
            return error_response(404, str(error) or "Not found.")
        case errors.HttpError() if isinstance(error.__cause__, RequestDataTooBig):
            return error_response(413, "The request body is larger than the limit of 32 MiB.")
        case errors.HttpError():
            return error_response(error.status_code, str(error))
        case OperationalError():
            return error_response(503, "The database is not available. Try again shortly.")
    raise error


def _path(problem: dict[str, Any]) -> str:
    source, *path = problem["loc"]
    # For a body, the next part is the name of the endpoint's own argument.
    return ".".join(map(str, path[1:] if source == "body" else path))


def handle_errors(
    api: ninja.NinjaAPI, handler: Callable[[HttpRequest, Exception], HttpResponse] = explain
) -> None:
    for kind in (Exception, Http404, errors.HttpError, errors.ValidationError):
        api.add_exception_handler(kind, handler)  # type: ignore[arg-type]
