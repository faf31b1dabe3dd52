"""The APIs' OpenAPI 3.0.3 documents.

django-ninja writes 3.1, and keeps one schema for each class name, even of two classes or of one
that is both read and written. Here pydantic describes a whole API at once, so it tells them apart.
"""

import inspect
import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from ninja import NinjaAPI
from ninja.constants import NOT_SET
from ninja.operation import Operation
from pydantic import BaseModel, TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from apps.core.api import FILE, ErrorOut, RateLimitedOut
from apps.core.idempotency import LONGEST_KEY

Json = dict[str, Any]
SCHEMAS = "#/components/schemas/"
KEYS = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "A key from Settings, API keys"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
REFUSALS = {
    400: "A parameter or the body is wrong",
    401: "The key is missing, unknown, revoked or expired",
    403: "The key may not do this, or the feature is turned off",
    404: "There is no such object in the key's workspaces",
    409: "A revision is stale, or the request conflicts with an earlier one",
    413: "The body is too large",
    429: "The key is over its rate for this minute",
    503: "The database is not available",
}
ONLY_OF_WRITES = {409, 413}
RETRY_AFTER = {"description": "Seconds to wait", "schema": {"type": "integer", "minimum": 1}}
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same key and request replay the first success, for 24 hours",
    "schema": {"type": "string", "minLength": 1, "maxLength": LONGEST_KEY},
}


class DocumentedApi(NinjaAPI):
    bad_request_status = 400

    def get_openapi_schema(self, **_: Any) -> Any:
        return _document(self)

    def refusal(self, status: int) -> type[BaseModel]:
        return RateLimitedOut if status == 429 else ErrorOut

    def path_parameter(self, argument: str) -> str:
        return to_camel(argument)


def documents() -> dict[str, Json]:
    """Under `evals`, `manage`, `feedback` and `agents`. It needs Django set up, but no database."""
    from evals_site.api import APIS  # They are made from this module's class.

    return {name: _document(api) for name, api in APIS.items()}


@cache
def _document(api: DocumentedApi) -> Json:
    shapes, root = Shapes(), api.get_root_path({}).rstrip("/")
    paths: dict[str, Json] = {}
    for router in api._get_bound_routers():
        for path, view in router.path_operations.items():
            named = re.sub(r"{(?:\w+:)?(\w+)}", lambda m: f"{{{api.path_parameter(m[1])}}}", path)
            for operation in view.operations:
                (method,) = operation.methods
                described = _operation(api, operation, shapes)
                paths.setdefault(root + named, {})[method.lower()] = described
    schemas = shapes.fill_in()
    for patch in filter(None, (each.get("patch") for each in paths.values())):
        # What a PATCH leaves out stays as it is. A generated client would send each default.
        body = patch["requestBody"]["content"]["application/json"]["schema"]
        for field in schemas[body["$ref"].removeprefix(SCHEMAS)]["properties"].values():
            field.pop("default", None)
    return {
        "openapi": "3.0.3",
        "info": {"title": api.title, "version": api.version, "description": api.description},
        "security": [{name: []} for name in KEYS],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": KEYS},
    }


class Shapes:
    """Hands out empty schemas, and fills them in once all are known."""

    def __init__(self) -> None:
        self.wanted: list[tuple[Json, JsonSchemaMode, Any]] = []

    def of(self, annotation: Any, mode: JsonSchemaMode, **keywords: Any) -> Json:
        self.wanted.append((keywords, mode, annotation))
        return keywords

    def body(self, annotation: Any, mode: JsonSchemaMode) -> Json:
        return {"content": {"application/json": {"schema": self.of(annotation, mode)}}}

    def fill_in(self) -> Json:
        """Returns the named schemas that they refer to."""
        adapter = cache(TypeAdapter)
        found, shared = TypeAdapter.json_schemas(
            [(n, mode, adapter(each)) for n, (_, mode, each) in enumerate(self.wanted)],
            ref_template=SCHEMAS + "{model}",
            schema_generator=WithoutFieldTitles,
        )
        for n, (schema, mode, _) in enumerate(self.wanted):
            schema.update(_in_3_0(found[n, mode]))
            if mode == "validation":  # A parameter is left out, never null.
                schema.pop("nullable", None)
        return {_name(name): _in_3_0(each) for name, each in sorted(shared["$defs"].items())}


class WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _operation(api: DocumentedApi, operation: Operation, shapes: Shapes) -> Json:
    name = operation.view_func.__name__
    described: Json = {
        "operationId": to_camel(name),
        "summary": name.replace("_", " ").capitalize(),
        "description": inspect.cleandoc(operation.description or ""),
        "tags": operation.tags,
        "parameters": [],
        "responses": dict(_responses(api, operation, shapes)),
    }
    for model in operation.models:
        source = model.__ninja_param_source__
        for argument, field in model.model_fields.items():
            if source == "body":
                body = shapes.body(field.annotation, "validation")
                described["requestBody"] = body | {"required": field.is_required()}
            elif source == "path":
                described["parameters"] += _parameters(
                    api.path_parameter(argument), field, source, shapes
                )
            else:
                described["parameters"] += _parameters(argument, field, source, shapes)
    if hasattr(operation.view_func, "is_idempotent"):
        described["parameters"].append(IDEMPOTENCY_KEY)
    return _merged(described, operation.openapi_extra or {})


def _merged(base: Json, extra: Json) -> Json:
    inner = {key: _merged(base[key], extra[key]) for key in base.keys() & extra.keys()}
    return base | extra | inner


def _parameters(name: str, field: FieldInfo, source: str, shapes: Shapes) -> Iterator[Json]:
    kind: Any = field.annotation
    if inner := getattr(kind, "model_fields", None):
        for inner_name, each in inner.items():
            if not each.exclude:
                yield from _parameters(each.alias or inner_name, each, source, shapes)
        return
    described: Json = {"name": name, "in": source, "required": field.is_required()}
    if getattr(kind, "__origin__", None) is list:
        # As an array, generated clients would send one value on its own, which is refused.
        note = "A JSON array, or repeat the parameter"
        described["description"] = ". ".join(filter(None, (field.description, note)))
        content = shapes.of(kind, "validation")
        yield described | {"schema": {"type": "string", "x-contentSchema": content}}
        return
    if field.description:
        described["description"] = field.description
    has_default = not field.is_required() and field.default not in (None, "")
    default = {"default": field.default} if has_default else {}
    checked = Annotated[kind, *field.metadata] if field.metadata else kind
    yield described | {"schema": shapes.of(checked, "validation", **default)}


def _responses(
    api: DocumentedApi, operation: Operation, shapes: Shapes
) -> Iterator[tuple[str, Json]]:
    for status, model in operation.response_models.items():
        if model is NOT_SET:
            yield "200", {"description": "The file", "content": {"application/octet-stream": FILE}}
        else:
            body = shapes.body(model.model_fields["response"].annotation, "serialization")
            yield str(status), {"description": "Created" if status == 201 else "OK", **body}
    for status, meaning in REFUSALS.items():
        if status not in ONLY_OF_WRITES or operation.methods != ["GET"]:
            refusal = {"description": meaning, **shapes.body(api.refusal(status), "serialization")}
            if status == 429:
                refusal["headers"] = {"Retry-After": RETRY_AFTER}
            yield str(api.bad_request_status if status == 400 else status), refusal


def _name(given: str) -> str:
    """Of `Paged_ItemOut_`, `PagedItemOut`. A class that is also read is `X` and `XInput`."""
    return re.sub(r"-Output$|-|(?<!_)_(?!_)", "", given)


def _reference(given: str) -> str:
    return SCHEMAS + _name(given.removeprefix(SCHEMAS))


def _in_3_0(given: Json) -> Json:
    """A JSON Schema in OpenAPI 3.0's older dialect."""
    # Generators name a class by its title, which is not unique as a schema's name is.
    schema = {word: value for word, value in given.items() if word != "title"}
    if {"type": "null"} in schema.get("anyOf", ()):
        others = [each for each in schema.pop("anyOf") if each != {"type": "null"}]
        schema = (others[0] if len(others) == 1 else {"anyOf": others}) | schema
        schema["nullable"] = True
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema and "nullable" in schema:
        schema["enum"] = [*schema["enum"], None]
    if "default" in schema and schema["default"] is None:
        del schema["default"]
    for bound in ("Minimum", "Maximum"):
        if f"exclusive{bound}" in schema:
            schema |= {bound.lower(): schema[f"exclusive{bound}"], f"exclusive{bound}": True}
    if members := schema.pop("prefixItems", None):
        is_uniform = all(each == members[0] for each in members)
        schema["items"] = members[0] if is_uniform else {"anyOf": members}
    for word in ("contentMediaType", "contentSchema", "propertyNames"):
        if word in schema:
            schema[f"x-{word}"] = schema.pop(word)
    for word in ("items", "additionalProperties", "x-contentSchema", "x-propertyNames"):
        if isinstance(schema.get(word), dict):
            schema[word] = _in_3_0(schema[word])
    for word in schema.keys() & {"anyOf", "oneOf", "allOf"}:
        schema[word] = list(map(_in_3_0, schema[word]))
    if "properties" in schema:
        schema["properties"] = {name: _in_3_0(each) for name, each in schema["properties"].items()}
    if tagged := schema.get("discriminator"):
        mapping = {tag: _reference(each) for tag, each in tagged["mapping"].items()}
        schema["discriminator"] = tagged | {"mapping": mapping}
    if "$ref" in schema:
        reference = {"$ref": _reference(schema.pop("$ref"))}
        # Whatever stands beside a reference is ignored.
        return schema | {"allOf": [reference]} if schema else reference
    return schema
