from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    Options,
    command,
    id_or_name,
    identifier,
    repeated,
)

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the workflow", metavar="ID", type=id_or_name("workflow"))
SUGGESTION = Argument("id", "the suggestion", metavar="ID", type=identifier)
CONTENT = (
    Argument("--description", "what belongs in it", metavar="D"),
    repeated("--example", "what a user might say", metavar="TEXT"),
    repeated("--agent", "file every chat of this agent here", metavar="NAME"),
    repeated("--skill", "file every chat that uses this skill here", metavar="NAME"),
)


def _fields(options: Options) -> dict[str, Any]:
    return {
        "name": options.name,
        "description": options.description,
        "examples": options.example,
        "agents": options.agent,
        "skills": options.skill,
    }


@command(
    "workflows list",
    Argument("--archived", "list the archived ones instead", action="store_true"),
    WORKSPACE,
    example="",
)
def list_workflows(server: Server, options: Options) -> Any:
    """List workflows."""
    return server.get("/workflows", archived=options.archived, **server.scope(options.workspace))


@command("targets workflow", WORKSPACE, example="")
def list_targets(server: Server, options: Options) -> Any:
    """List the workflows that a monitor can watch."""
    found = server.get("/workflows", **server.scope(options.workspace))
    shown = ("id", "name", "description", "workspaceId")
    return [{"kind": "workflow"} | {name: each[name] for name in shown} for each in found]


@command("workflows get", ID, example="WORKFLOW_ID")
def get_workflow(server: Server, options: Options) -> Any:
    """Show a workflow with its examples and rules."""
    return server.get(f"/workflows/{options.id}")


@command(
    "workflows create",
    Argument("--name", "such as Refunds", metavar="N", required=True),
    *CONTENT,
    WORKSPACE,
    example="--name Refunds --example 'I want my money back' 'Where is my refund?'",
)
def create_workflow(server: Server, options: Options) -> Any:
    """Create a workflow. Past chats are filed into it too."""
    workspace = server.workspace(options.workspace)
    return server.write("/workflows", workspaceId=workspace, **_fields(options))


@command(
    "workflows update",
    ID,
    Argument("--name", "its new name", metavar="N"),
    *CONTENT,
    example="WORKFLOW_ID --name Returns",
)
def update_workflow(server: Server, options: Options) -> Any:
    """Change a workflow. A list that is given replaces the whole list; '' empties it."""
    return server.write(f"/workflows/{options.id}", "PATCH", **_fields(options))


@command(
    "workflows merge",
    ID,
    Argument(
        "--into",
        "the workflow that stays",
        metavar="ID",
        type=id_or_name("workflow"),
        required=True,
    ),
    example="WORKFLOW_ID --into OTHER_ID",
)
def merge_workflow(server: Server, options: Options) -> Any:
    """Move a workflow's chats, examples and rules into another, and archive it."""
    return server.write(f"/workflows/{options.id}/merge", intoId=options.into)


@command("workflows archive", ID, example="WORKFLOW_ID")
def archive_workflow(server: Server, options: Options) -> Any:
    """Archive a workflow. Its chats leave it at once."""
    return server.write(f"/workflows/{options.id}", "DELETE")


@command(
    "workflows restore",
    Argument("id", "the workflow", metavar="ID", type=id_or_name("archived-workflow")),
    example="WORKFLOW_ID",
)
def restore_workflow(server: Server, options: Options) -> Any:
    """Bring back an archived workflow."""
    return server.write(f"/workflows/{options.id}/restore")


@command(
    "workflows file",
    ID,
    repeated("--session", "a chat", metavar="ID", type=identifier, required=True),
    Argument("--remove", "say that they do not belong in it", action="store_true"),
    example="WORKFLOW_ID --session SESSION_ID",
)
def file_chats(server: Server, options: Options) -> Any:
    """File chats by hand. That always stands, and teaches the filing."""
    path = f"/workflows/{options.id}/decisions"
    return server.write(path, sessionIds=options.session, belongs=not options.remove)


@command("workflows status", WORKSPACE, example="")
def filing_status(server: Server, options: Options) -> Any:
    """Show how far filing has got, and whether its model works."""
    return server.get("/workflows/filing", workspaceId=server.workspace(options.workspace))


@command("workflows suggestions", WORKSPACE, example="")
def list_suggestions(server: Server, options: Options) -> Any:
    """List the workflows proposed from unclassified chats."""
    return server.get("/workflows/suggestions", **server.scope(options.workspace))


@command(
    "workflows accept",
    SUGGESTION,
    Argument("--name", "default: the suggestion's", metavar="N"),
    example="SUGGESTION_ID",
)
def accept_suggestion(server: Server, options: Options) -> Any:
    """Make a workflow of a suggestion."""
    return server.write(f"/workflows/suggestions/{options.id}/accept", name=options.name)


@command("workflows reject", SUGGESTION, example="SUGGESTION_ID")
def reject_suggestion(server: Server, options: Options) -> Any:
    """Reject a suggestion. Its subject is not proposed again."""
    return server.write(f"/workflows/suggestions/{options.id}/reject")
