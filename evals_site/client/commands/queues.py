from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    OneOf,
    Options,
    command,
    id_or_name,
    identifier,
    repeated,
)
from evals_site.client.watching import follow_operation

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the queue", metavar="QUEUE_ID", type=id_or_name("queue"))
SETUP = (
    repeated("--reviewer", "who rates its answers", metavar="EMAIL"),
    Argument("--ratings-needed", "for each answer; 1 unless set", metavar="N", type=int),
    Argument("--dataset", "takes the corrected answers", metavar="ID", type=id_or_name("dataset")),
)


def _setup(options: Options) -> dict[str, Any]:
    return {
        "name": options.name,
        "reviewers": options.reviewer,
        "ratingsNeeded": options.ratings_needed,
        "datasetId": options.dataset,
    }


@command("queues list", WORKSPACE, example="")
def list_queues(server: Server, options: Options) -> Any:
    """List review queues, with their progress."""
    return server.get("/queues", **server.scope(options.workspace))


@command("queues get", ID, example="QUEUE_ID")
def get_queue(server: Server, options: Options) -> Any:
    """Show a review queue."""
    return server.get(f"/queues/{options.id}")


@command(
    "queues create",
    Argument("--name", "its name", required=True),
    Argument(
        "--scorecard",
        "what reviewers fill in",
        metavar="ID",
        type=id_or_name("scorecard"),
        required=True,
    ),
    *SETUP,
    WORKSPACE,
    example="--name Weekly --scorecard SCORECARD_ID --reviewer reviewer@example.com",
)
def create_queue(server: Server, options: Options) -> Any:
    """Create a review queue."""
    workspace = server.workspace(options.workspace)
    fields = _setup(options)
    return server.write("/queues", scorecardId=options.scorecard, workspaceId=workspace, **fields)


@command(
    "queues update",
    ID,
    Argument("--name", "its name"),
    *SETUP,
    example="QUEUE_ID --ratings-needed 2",
)
def update_queue(server: Server, options: Options) -> Any:
    """Change a queue. Reviewers that you name replace those it has."""
    return server.write(f"/queues/{options.id}", "PATCH", **_setup(options))


@command(
    "queues add",
    ID,
    OneOf(
        (
            Argument(
                "--run", "a random sample of its answers", metavar="ID", type=id_or_name("run")
            ),
            Argument("--view", "a saved view of traces", metavar="NAME"),
            repeated("--trace", "these turns", metavar="ID", type=identifier),
        )
    ),
    Argument("--count", "of the run's answers; default: all", metavar="N", type=int),
    Argument("--only-failed", "of the run's answers", action="store_true"),
    Argument("--sample-percent", "of the view's answers", metavar="0-100", type=float),
    Argument("--keep-adding", "new answers that the view finds", action="store_true"),
    example="QUEUE_ID --run RUN_ID --count 200",
)
def add_answers(server: Server, options: Options) -> Any:
    """Put answers in a queue."""
    reply = server.write(
        f"/queues/{options.id}/items",
        runId=options.run,
        count=options.count,
        onlyFailed=options.only_failed,
        view=options.view,
        samplePercent=options.sample_percent,
        keepAdding=options.keep_adding,
        traceIds=options.trace,
    )
    if reply["operation"]:
        return follow_operation(server, reply["operation"]["id"])
    return {"added": reply["added"]}


@command("queues archive", ID, example="QUEUE_ID")
def archive_queue(server: Server, options: Options) -> Any:
    """Archive a queue. Its ratings are kept."""
    return server.write(f"/queues/{options.id}", "DELETE")
