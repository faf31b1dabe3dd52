from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import WORKSPACE, Argument, ClientError, Options, command, say
from evals_site.client.commands.traces import FILTERS, PERIOD, filter_fields
from evals_site.client.commands.workflows import ID
from evals_site.client.watching import follow_operation

if TYPE_CHECKING:
    from evals_site.client.connection import Server


@command("workflows usage", *FILTERS, example="--from 2027-01-01")
def usage(server: Server, options: Options) -> Any:
    """Print each workflow's chats, cost, errors, satisfaction and monitor failures."""
    return server.get("/workflows/usage", **filter_fields(server, options))


@command(
    "workflows discover",
    Argument(
        "--judge-model",
        "gets example chats, to name the groups; default: the latest evaluation's",
        metavar="M",
    ),
    Argument("--no-judge", "name them by key phrases, and send nothing", action="store_true"),
    WORKSPACE,
    example="--no-judge",
)
def discover(server: Server, options: Options) -> Any:
    """Propose workflows from the unclassified chats, and print the suggestions."""
    if options.no_judge and options.judge_model:
        raise ClientError("Give either --judge-model or --no-judge.")
    workspace = server.workspace(options.workspace)
    model = "" if options.no_judge else options.judge_model
    started = server.write("/workflows/discover", workspaceId=workspace, judgeModel=model)
    follow_operation(server, started["id"])
    return server.get("/workflows/suggestions", **server.scope(started["workspaceId"]))


@command(
    "workflows build-dataset",
    ID,
    Argument("--name", "the dataset's; default: the workflow's", metavar="N"),
    Argument("--size", "tasks at most; default: 50", metavar="N", type=int),
    *PERIOD,
    example="WORKFLOW_ID --size 100",
)
def build_dataset(server: Server, options: Options) -> Any:
    """Make a dataset from a varied sample of a workflow's chats, failures first."""
    period = {"from": options.since, "to": options.until}
    path = f"/workflows/{options.id}/datasets"
    dataset = server.write(path, name=options.name, size=options.size, **period)
    say(f"Tasks in its draft: {dataset['taskCount']:,}. Failures: {dataset['failures']:,}.")
    return dataset
