from __future__ import annotations

import json
import os
import re
import sys
from typing import TYPE_CHECKING, Any

from evals_site.client.command import Argument, ClientError, Options, command

if TYPE_CHECKING:
    from evals_site.client.connection import Server

PREFIX = "#/components/schemas/"
ALSO_CALLED = {"task": "item", "evaluation": "benchmark", "results": "run"}


def _documents(server: Server) -> list[Any]:
    """The server's own. With none named, those of the server code installed beside the client."""
    if server.is_named:
        return [server.public(f"/api/v1/{api}/openapi.json") for api in ("evals", "manage")]
    import subprocess  # Like the next, it would slow the start of every other command.
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if "EVALS_" not in name}
        variables |= {"EVALS_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "evals_site.settings"}
        program = [sys.executable, "-P", "-m", "evals_site.print_openapi"]
        done = subprocess.run(program, env=variables, capture_output=True)
    if done.returncode:
        raise ClientError("Set CONTEXT_APP_ORIGIN to the server's address. No key is needed.")
    return list(json.loads(done.stdout))


def shape_name(schema: str) -> str:
    """`DatasetOut` is `dataset`, and `DatasetIn` is `dataset-input`."""
    words = re.findall(r"[A-Z][a-z\d]*", schema)
    return "-".join({"In": "input"}.get(each, each.lower()) for each in words if each != "Out")


def _standing_alone(name: str, schemas: dict[str, Any]) -> dict[str, Any]:
    needed: dict[str, Any] = {}

    def copy(part: Any) -> Any:
        if (
            isinstance(part, str)
            and (other := part.removeprefix(PREFIX)) in schemas
            and other != part
        ):
            if other not in needed:
                needed[other] = None  # A schema may name itself.
                needed[other] = copy(schemas[other])
            return f"#/definitions/{other}"
        if isinstance(part, dict):
            return {key: copy(value) for key, value in part.items()}
        return list(map(copy, part)) if isinstance(part, list) else part

    whole: dict[str, Any] = copy(schemas[name])
    return whole | {"definitions": needed} if needed else whole


@command(
    "describe",
    Argument("shape", "leave it out to list them", nargs="?", metavar="SHAPE"),
    example="criteria-input",
)
def describe(server: Server, options: Options) -> Any:
    """Print the JSON Schema of an input or an output. It needs no key."""
    schemas: dict[str, Any] = {}
    for document in _documents(server):
        schemas = document["components"]["schemas"] | schemas
    shapes = {shape_name(name): name for name in sorted(schemas)}
    if options.shape is None:
        return {"shapes": sorted(shapes)}
    given = options.shape.lower()
    first, _, rest = given.partition("-")
    plain = "-".join(filter(None, [ALSO_CALLED.get(first, first), rest]))
    for name in (given, plain, f"{plain}-input", shape_name(options.shape)):
        if name in shapes:
            return _standing_alone(shapes[name], schemas)
    from difflib import get_close_matches

    near = ", ".join(get_close_matches(given, shapes, 5, 0.5))
    raise ClientError(
        f"There is no shape “{options.shape}”.{f' Near it: {near}.' if near else ''} "
        "`context evals describe` lists them."
    )
