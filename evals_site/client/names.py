"""Names in place of ids. They are looked up once the arguments have been read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import ClientError, Name, Options

if TYPE_CHECKING:
    from evals_site.client.connection import Server

HINTS = {
    "run": " Give a run's id, or its evaluation's name and number, such as Refunds#3.",
    "skill-version": " Give its id, or the skill's name and number, such as refunds@2.",
}


def id_of(server: Server, name: str | Name, workspace: str | None = None) -> str:
    if isinstance(name, str):
        return name
    scope = {} if name.kind == "workspace" else server.scope(workspace)
    found = server.get("/lookup", kind=name.kind, name=name.text, **scope)
    noun = name.kind.replace("-", " ")
    if not found:
        raise ClientError(f"No {noun} is named “{name.text}”.{HINTS.get(name.kind, '')}")
    if len(found) > 1:
        ids = ", ".join(each["id"] for each in found)
        raise ClientError(f"More than one {noun} is named “{name.text}”. Give an id: {ids}.")
    return str(found[0]["id"])


def look_up_all(server: Server, options: Options) -> None:
    def resolved(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(resolved, value))
        return id_of(server, value, workspace) if isinstance(value, Name) else value

    workspace = None
    if given := getattr(options, "workspace", None):
        workspace = options.workspace = resolved(given)
    for key, value in list(vars(options).items()):
        setattr(options, key, resolved(value))
