from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    Options,
    command,
    id_or_name,
    read_object,
)

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the scorecard", metavar="ID", type=id_or_name("scorecard"))
FILE = Argument("--file", "the scorecard as JSON; - for standard input", required=True)
FILTERS = (
    Argument("--queue", "only this queue's ratings", metavar="ID", type=id_or_name("queue")),
    Argument("--skill-version", "such as 'refunds 7'", metavar="V"),
    Argument("--workflow", "its id or name", metavar="W"),
    Argument("--from", "answers given since this date or time", metavar="T", dest="since"),
    Argument("--to", "answers given up to this date or time", metavar="T"),
    WORKSPACE,
)
# `get` prints these too, and what it prints can be edited and sent back.
READ_ONLY = ("id", "orgId", "createdById", "createdAt", "kind", "scopes", "version", "judges")


def _read(path: str) -> dict[str, Any]:
    scorecard = read_object(path, '"name": "...", "questions": [...]')
    return {name: value for name, value in scorecard.items() if name not in READ_ONLY}


def _query(server: Server, options: Options) -> dict[str, Any]:
    return server.scope(options.workspace) | {
        "queueId": options.queue,
        "skillVersion": options.skill_version,
        "workflow": options.workflow,
        "from": options.since,
        "to": options.to,
    }


@command("scorecards list", WORKSPACE, example="")
def list_scorecards(server: Server, options: Options) -> Any:
    """List scorecards and skill rubrics."""
    return server.get("/scorecards", **server.scope(options.workspace))


@command("scorecards get", ID, example="SCORECARD_ID")
def get_scorecard(server: Server, options: Options) -> Any:
    """Show a scorecard with its latest questions."""
    return server.get(f"/scorecards/{options.id}")


@command("scorecards create", FILE, WORKSPACE, example="--file scorecard.json")
def create_scorecard(server: Server, options: Options) -> Any:
    """Create a scorecard."""
    scorecard = _read(options.file)
    scorecard.pop("revision", None)
    scorecard["workspaceId"] = server.workspace(options.workspace or scorecard.get("workspaceId"))
    return server.write("/scorecards", **scorecard)


@command("scorecards update", ID, FILE, example="SCORECARD_ID --file scorecard.json")
def update_scorecard(server: Server, options: Options) -> Any:
    """Change the fields that the file gives. Different questions make a new version."""
    return server.write(f"/scorecards/{options.id}", "PATCH", **_read(options.file))


@command("scorecards results", ID, *FILTERS, example="SCORECARD_ID --from 2027-01-01")
def scorecard_results(server: Server, options: Options) -> Any:
    """Show scores, each question's distribution, and how far reviewers agree."""
    return server.get(f"/scorecards/{options.id}/results", **_query(server, options))


@command("scorecards ratings", ID, *FILTERS, example="SCORECARD_ID")
def list_ratings(server: Server, options: Options) -> Any:
    """List every submitted rating, newest first."""
    path = f"/scorecards/{options.id}/ratings"
    return server.walk(path, **_query(server, options))


@command("feedback schemas", example="")
def list_forms(server: Server, options: Options) -> Any:
    """Show the active scorecards of the whole organization."""
    return server.get("/feedback/schemas")
