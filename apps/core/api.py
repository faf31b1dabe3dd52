"""What every JSON endpoint shares: camelCase names, paging and error bodies."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar
from uuid import UUID

import ninja
from django.core.exceptions import BadRequest, RequestDataTooBig, ValidationError
from django.db import OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import errors
from ninja.parser import Parser
from ninja.renderers import JSONRenderer
from ninja.responses import NinjaJSONEncoder
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from apps.core.disk import DiskFullError, is_full
from apps.core.errors import ApiError, RateLimitedError
from apps.core.paging import PAGE_SIZE, InvalidCursorError
from apps.core.text import DEEPEST_JSON, is_too_deep, parse_json, storable_json

API_PATHS = ("/api/", "/v1/")
FILE = {"schema": {"type": "string", "format": "binary"}}  # A body, in an OpenAPI document.
MAY_BE_CSV = {"responses": {"200": {"content": {"text/csv": FILE}}}}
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
    page_size: int | None = Field(default=None, ge=1, le=100, description="The same as `limit`")
    cursor: str | None = Field(default=None, description="The previous page's `nextCursor`")
    page: int = Field(default=1, exclude=True)

    @field_validator("page")
    @classmethod
    def is_the_first(cls, page: int) -> int:
        """Ignoring it would serve page one for ever to a script that counts pages."""
        if page != 1:
            raise ValueError("pass the previous page's nextCursor as cursor")
        return page

    @model_validator(mode="after")
    def takes_either_size(self) -> Self:
        self.limit = self.page_size or self.limit
        return self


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


class Archived(Schema):
    id: UUID
    archived: bool


class Problem(Schema):
    path: str = Field(description="The parameter, or the place in the body")
    message: str


class ErrorOut(BaseModel):
    error: str = Field(description="For people")
    code: str = Field(default_factory=str, description="Stable, for scripts")
    details: list[Problem] = Field(default_factory=list, description="On every 400")


class RateLimitedOut(Schema):
    ok: Literal[False] = False
    error: Literal["rate_limited"] = "rate_limited"
    scope: Literal["principal"] = "principal"
    retry_after_ms: int


def router(tag: str) -> ninja.Router:
    return ninja.Router(tags=[tag], by_alias=True)


class StorableJsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        body = json.loads(request.body, parse_constant=_finite, parse_float=_finite)
        if is_too_deep(body, request.body.decode("latin-1")):
            raise ValueError(f"it is nested more than {DEEPEST_JSON} levels deep")
        return storable_json(body)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


class Encoder(NinjaJSONEncoder):
    def default(self, o: Any) -> Any:
        if isinstance(o, datetime):  # Always as long, so that times also sort as text.
            return o.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return super().default(o)


class Renderer(JSONRenderer):
    encoder_class = Encoder


def json_response(body: dict[str, Any], status: int) -> JsonResponse:
    return JsonResponse(body, Encoder, status=status)


def invalid(parameter: str, message: str) -> errors.ValidationError:
    """As if a query parameter had failed its schema."""
    return errors.ValidationError([{"loc": ("query", parameter), "msg": message}])


@contextmanager
def reading(parameter: str) -> Iterator[None]:
    """Lays a refusal from code that pages share at the parameter's door."""
    try:
        yield
    except ValidationError as error:
        raise invalid(parameter, " ".join(error.messages)) from None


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
