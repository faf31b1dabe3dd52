"""What every JSON endpoint shares: camelCase names, paging, and how JSON is read and written."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar
from uuid import UUID

import ninja
from django.core.exceptions import ValidationError
from django.http import HttpRequest, JsonResponse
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

from apps.core.paging import PAGE_SIZE
from apps.core.text import DEEPEST_JSON, is_too_deep, parse_json, storable_json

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
