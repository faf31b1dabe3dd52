from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    ClientError,
    OneOf,
    Options,
    command,
    identifier,
    read_criteria,
    say,
)

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the dataset", metavar="ID", type=identifier)
DATASET = Argument("--dataset", "the dataset", metavar="ID", type=identifier, required=True)
FILE = Argument("file", "CSV or JSONL; - for standard input", metavar="FILE")
COLUMNS = (
    Argument("--prompt-column", "default: found by its name", metavar="C"),
    Argument("--golden-column", "the expected answer; default: found by its name", metavar="C"),
)


def file_fields(server: Server, options: Options) -> dict[str, Any]:
    return {
        "uploadId": server.upload(options.file),
        "workspaceId": server.workspace(options.workspace),
        "promptColumn": options.prompt_column,
        "goldenColumn": options.golden_column,
    }


def report_import(imported: dict[str, Any]) -> None:
    golden = imported["goldenColumn"]
    expected = f"expected answers from “{golden}”" if golden else "no expected answers"
    say(f"Tasks read: {imported['rows']:,}. Prompts from “{imported['promptColumn']}”, {expected}.")
    for note in imported["notes"]:
        say(note)


@command("datasets list", WORKSPACE, example="")
def list_datasets(server: Server, options: Options) -> Any:
    """List datasets."""
    return server.get("/datasets", **server.scope(options.workspace))


@command("datasets get", ID, example="DATASET_ID")
def get_dataset(server: Server, options: Options) -> Any:
    """Show a dataset, its criteria and what is unsaved."""
    return server.get(f"/datasets/{options.id}")


@command(
    "datasets create",
    Argument("--name", "its name", required=True),
    Argument("--description", "what it is for"),
    WORKSPACE,
    example="--name Refunds",
)
def create_dataset(server: Server, options: Options) -> Any:
    """Create an empty dataset."""
    return server.write(
        "/datasets",
        name=options.name,
        description=options.description,
        workspaceId=server.workspace(options.workspace),
    )


@command(
    "datasets import",
    FILE,
    OneOf(
        [
            Argument("--name", "make a new dataset with this name"),
            Argument("--dataset", "add to this dataset", metavar="ID", type=identifier),
        ]
    ),
    Argument("--replace", "make the dataset's tasks equal to the file's", action="store_true"),
    *COLUMNS,
    WORKSPACE,
    example="tasks.csv --name Refunds",
)
def import_file(server: Server, options: Options) -> Any:
    """Import a file into a dataset's draft: all of its rows, or none."""
    if options.replace and not options.dataset:
        raise ClientError("--replace needs --dataset, to say whose tasks to replace.")
    dataset = server.write(
        "/datasets/import",
        **file_fields(server, options),
        name=options.name,
        datasetId=options.dataset,
        replace=options.replace,
    )
    report_import(dataset["imported"])
    return dataset


@command(
    "datasets save",
    ID,
    Argument("--message", "what changed", metavar="M"),
    example='DATASET_ID --message "Add late returns"',
)
def save_version(server: Server, options: Options) -> Any:
    """Save the draft as a version. Runs use the latest saved version."""
    return server.write(f"/datasets/{options.id}/versions", message=options.message)


@command("datasets items list", DATASET, example="--dataset DATASET_ID")
def list_items(server: Server, options: Options) -> Any:
    """List every task in a dataset's draft."""
    return list(server.walk(f"/datasets/{options.dataset}/items", limit=100))


@command(
    "datasets items create",
    DATASET,
    Argument("--prompt", "what the agent is asked", metavar="P", required=True),
    Argument("--golden", "the expected answer", metavar="G"),
    example='--dataset DATASET_ID --prompt "What is 2 + 2?" --golden 4',
)
def create_item(server: Server, options: Options) -> Any:
    """Add one task to a dataset's draft."""
    path = f"/datasets/{options.dataset}/items"
    return server.write(path, prompt=options.prompt, golden=options.golden)


@command(
    "criteria set",
    DATASET,
    Argument("--file", '{"definitions": [...]}; - for standard input', required=True),
    example="--dataset DATASET_ID --file criteria.json",
)
def set_criteria(server: Server, options: Options) -> Any:
    """Replace the criteria in a dataset's draft."""
    path = f"/datasets/{options.dataset}/criteria"
    return server.write(path, "PUT", definitions=read_criteria(options.file))
