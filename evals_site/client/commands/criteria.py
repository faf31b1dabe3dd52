from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    ClientError,
    OneOf,
    Options,
    command,
    id_or_name,
    read_criteria,
    repeated,
)
from evals_site.client.commands.datasets import DATASET

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the shared criterion", metavar="ID", type=id_or_name("criterion"))
ABOUT_FILE = '{"definitions": [...]}; - for standard input'
FILE = Argument("--file", ABOUT_FILE, required=True)


def _only(path: str) -> Any:
    definitions = read_criteria(path)
    if not isinstance(definitions, list) or len(definitions) != 1:
        raise ClientError(f"{path} must hold one criterion.")
    return definitions[0]


@command("criteria get", DATASET, example="--dataset DATASET_ID")
def get_criteria(server: Server, options: Options) -> Any:
    """Print the criteria in a dataset's draft, as a criteria file."""
    return {"definitions": server.get(f"/datasets/{options.dataset}")["criteria"]}


@command(
    "criteria set",
    DATASET,
    FILE,
    repeated("--remove-from-tasks", "drops these from every task's own criteria", metavar="NAME"),
    example="--dataset DATASET_ID --file criteria.json",
)
def set_criteria(server: Server, options: Options) -> Any:
    """Replace the criteria in a dataset's draft."""
    return server.write(
        f"/datasets/{options.dataset}/criteria",
        "PUT",
        definitions=read_criteria(options.file),
        removeFromTasks=options.remove_from_tasks,
    )


@command(
    "criteria try",
    DATASET,
    FILE,
    Argument("--judge-model", "default: the latest evaluation's", metavar="M"),
    Argument("--answer", "default: a run's answer, else the expected one", metavar="TEXT"),
    example="--dataset DATASET_ID --file polite.json",
)
def try_criterion(server: Server, options: Options) -> Any:
    """Try one criterion on five tasks. No agent is asked, and nothing is saved."""
    return server.write_paid(
        f"/datasets/{options.dataset}/criteria/try",
        definition=_only(options.file),
        judgeModel=options.judge_model,
        sampleAnswer=options.answer,
    )


@command("criteria library", example="")
def list_library(server: Server, options: Options) -> Any:
    """List the organization's shared criteria and the built-in judges."""
    return server.get("/criteria")


@command(
    "criteria share",
    OneOf(
        (
            Argument("--file", ABOUT_FILE),
            Argument("--dataset", "its draft's criteria", metavar="ID", type=id_or_name("dataset")),
        )
    ),
    repeated("--name", "only these"),
    example='--dataset DATASET_ID --name "Polite"',
)
def share(server: Server, options: Options) -> Any:
    """Add criteria to the organization's library."""
    found = (
        read_criteria(options.file)
        if options.file
        else get_criteria.action(server, options)["definitions"]
    )
    if options.name and isinstance(found, list):
        by_name = {
            str(each.get("name")).casefold(): each for each in found if isinstance(each, dict)
        }
        for name in options.name:
            if name.casefold() not in by_name:
                raise ClientError(f"No criterion there is named “{name}”.")
        found = [by_name[name.casefold()] for name in options.name]
    return server.write("/criteria", definitions=found)


@command("criteria update", ID, FILE, example="Polite --file polite.json")
def update(server: Server, options: Options) -> Any:
    """Change a shared criterion. Monitors follow it; datasets keep their copies."""
    return server.write(f"/criteria/{options.id}", "PUT", definition=_only(options.file))


@command("criteria unshare", ID, example="Polite")
def unshare(server: Server, options: Options) -> Any:
    """Take a criterion out of the library."""
    return server.write(f"/criteria/{options.id}", "DELETE")


@command(
    "models list",
    Argument("--agent", "lists its model first", nargs="?", metavar="ID", type=id_or_name("agent")),
    WORKSPACE,
    example="",
)
def list_models(server: Server, options: Options) -> Any:
    """List providers, and models with their prices. Agent judges' are at .judges.agentModels."""
    return server.get("/models", agentId=options.agent, **server.scope(options.workspace))
