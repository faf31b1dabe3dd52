from __future__ import annotations

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    ClientError,
    OneOf,
    Options,
    command,
    id_or_name,
    identifier,
    read_criteria,
    repeated,
    say,
)
from evals_site.client.downloads import save_download
from evals_site.client.watching import follow_operation

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the dataset", metavar="ID", type=id_or_name("dataset"))
DATASET = Argument(
    "--dataset", "the dataset", metavar="ID", type=id_or_name("dataset"), required=True
)
FILE = Argument(
    "file", "CSV, TSV, xlsx, JSON, JSONL, YAML or zip; - for standard input", metavar="FILE"
)
COLUMNS = (
    Argument("--prompt-column", "default: found by its name", metavar="C"),
    Argument("--golden-column", "the expected answer; default: found by its name", metavar="C"),
    repeated("--input-column", "given to the agent, for {{name}} in its instructions", metavar="C"),
    Argument("--sheet", "of a workbook in which several hold tasks", metavar="NAME"),
    Argument("--skip-bad-rows", "import the rest, and list them", action="store_true"),
)
VERSION = Argument("--version", "default: the draft", metavar="N", type=int)
WORKFLOW = Argument("--workflow", "its id or name", metavar="W")
IMPORTED_AT_ONCE = 16 * 1024**2


def file_fields(server: Server, options: Options) -> dict[str, Any]:
    return {
        "uploadId": server.upload(options.file),
        "workspaceId": server.workspace(options.workspace),
        "promptColumn": options.prompt_column,
        "goldenColumn": options.golden_column,
        "inputColumns": options.input_column,
        "sheet": options.sheet,
        "skipBadRows": options.skip_bad_rows,
    }


def report_import(imported: dict[str, Any]) -> None:
    golden = imported["goldenColumn"]
    expected = f"expected answers from “{golden}”" if golden else "no expected answers"
    say(f"Tasks read: {imported['rows']:,}. Prompts from “{imported['promptColumn']}”, {expected}.")
    for note in imported["notes"]:
        say(note)


@command(
    "datasets list",
    WORKFLOW,
    WORKSPACE,
    Argument("--limit", "default: all of them", metavar="N", type=int),
    Argument("--cursor", "the nextCursor of the page before", type=identifier),
    example="",
)
def list_datasets(server: Server, options: Options) -> Any:
    """List datasets, newest first."""
    if options.limit is not None and options.limit < 1:
        raise ClientError("--limit is 1 or more.")
    found = server.get("/datasets", workflow=options.workflow, **server.scope(options.workspace))
    rest = [each for each in found if not options.cursor or each["id"] < options.cursor]
    items = rest[: options.limit]
    return {"items": items, "nextCursor": items[-1]["id"] if len(items) < len(rest) else None}


@command("datasets get", ID, example="DATASET_ID")
def get_dataset(server: Server, options: Options) -> Any:
    """Show a dataset, its criteria and what is unsaved."""
    return server.get(f"/datasets/{options.id}")


@command(
    "datasets create",
    Argument("--name", "its name", required=True),
    Argument("--description", "what it is for"),
    repeated("--workflow", "tags it, by id or name", metavar="W"),
    WORKSPACE,
    example="--name Refunds",
)
def create_dataset(server: Server, options: Options) -> Any:
    """Create an empty dataset."""
    return server.write(
        "/datasets",
        name=options.name,
        description=options.description,
        workflows=options.workflow,
        workspaceId=server.workspace(options.workspace),
    )


@command(
    "datasets import",
    FILE,
    OneOf(
        [
            Argument("--name", "make a new dataset with this name"),
            Argument("--dataset", "add to this dataset", metavar="ID", type=id_or_name("dataset")),
        ]
    ),
    Argument("--replace", "replace the draft's tasks with the file's", action="store_true"),
    Argument("--criteria", "replace the draft's criteria too", metavar="FILE"),
    *COLUMNS,
    WORKSPACE,
    example="tasks.csv --name Refunds",
)
def import_file(server: Server, options: Options) -> Any:
    """Import a file into a dataset's draft: all of its rows, or none."""
    if options.replace and not options.dataset:
        raise ClientError("--replace needs --dataset, to say whose tasks to replace.")
    fields = file_fields(server, options)
    fields |= {"name": options.name, "datasetId": options.dataset, "replace": options.replace}
    fields["definitions"] = options.criteria and read_criteria(options.criteria)
    if server.uploaded_bytes <= IMPORTED_AT_ONCE:
        dataset = server.write("/datasets/import", **fields)
    else:
        done = follow_operation(server, server.write("/datasets/imports", **fields)["id"])
        dataset = server.get(f"/datasets/{done['datasetId']}") | {"imported": done["imported"]}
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


@command(
    "datasets update",
    ID,
    Argument("--name", "its new name"),
    Argument("--description", "what it is for"),
    Argument(
        "--workflow",
        "replaces its workflows; give none to clear them",
        metavar="W",
        nargs="*",
        action="extend",
    ),
    example="DATASET_ID --name Refunds",
)
def update_dataset(server: Server, options: Options) -> Any:
    """Rename, describe or tag a dataset."""
    return server.write(
        f"/datasets/{options.id}",
        "PATCH",
        name=options.name,
        description=options.description,
        workflows=options.workflow,
    )


@command("datasets delete", ID, example="DATASET_ID")
def archive_dataset(server: Server, options: Options) -> Any:
    """Archive a dataset. Past runs keep its tasks."""
    return server.write(f"/datasets/{options.id}", "DELETE")


@command("datasets duplicate", ID, Argument("--name", "of the copy"), example="DATASET_ID")
def duplicate(server: Server, options: Options) -> Any:
    """Copy a dataset with its tasks and criteria."""
    return server.write(f"/datasets/{options.id}/duplicate", name=options.name)


@command("datasets versions", ID, example="DATASET_ID")
def list_versions(server: Server, options: Options) -> Any:
    """List a dataset's saved versions, newest first."""
    return server.get(f"/datasets/{options.id}/versions")


@command(
    "datasets diff",
    ID,
    Argument("--from", "default: the version before", dest="old", metavar="N", type=int),
    Argument("--to", "default: the draft", dest="new", metavar="N", type=int),
    example="DATASET_ID --from 1 --to 3",
)
def diff(server: Server, options: Options) -> Any:
    """Show how two versions differ, or what is unsaved."""
    path, query = (
        f"/datasets/{options.id}/diff",
        {"from": options.old, "to": options.new, "limit": 100},
    )
    first = server.get(path, **query)
    rest = server.walk(path, cursor=first["nextCursor"], **query) if first["nextCursor"] else ()
    return first | {"items": chain(first["items"], rest), "nextCursor": None}


@command("datasets discard", ID, example="DATASET_ID")
def discard(server: Server, options: Options) -> Any:
    """Discard a dataset's unsaved changes."""
    return server.write(f"/datasets/{options.id}/discard")


@command(
    "datasets restore",
    ID,
    Argument("version", "its number", metavar="N", type=int),
    example="DATASET_ID 2",
)
def restore(server: Server, options: Options) -> Any:
    """Make the draft equal to a saved version."""
    return server.write(f"/datasets/{options.id}/versions/{options.version}/restore")


@command(
    "datasets export",
    ID,
    Argument("--output", "the file to write", metavar="FILE", required=True),
    Argument("--format", "default: by the file's ending", choices=("csv", "jsonl", "chat", "zip")),
    VERSION,
    example="DATASET_ID --output tasks.csv",
)
def export(server: Server, options: Options) -> Any:
    """Write a dataset to a file that imports back, or as chats for fine-tuning."""
    path = Path(options.output)
    format = options.format or {".csv": "csv", ".zip": "zip"}.get(path.suffix.lower(), "jsonl")
    source = f"/datasets/{options.id}/export"
    size = save_download(server, source, path, format=format, version=options.version)
    return {"file": str(path), "format": format, "bytes": size}


@command("datasets links", ID, example="DATASET_ID")
def list_links(server: Server, options: Options) -> Any:
    """List the evaluations that use a dataset."""
    dataset = server.get(f"/datasets/{options.id}")
    found = server.get("/benchmarks", **server.scope(dataset["workspaceId"]))
    return [each for each in found if dataset["id"] in each["datasetIds"]]


@command(
    "datasets unarchive",
    Argument("id", "the dataset", metavar="ID", type=identifier),
    example="DATASET_ID",
)
def unarchive_dataset(server: Server, options: Options) -> Any:
    """Bring back a dataset that was deleted."""
    return server.write(f"/datasets/{options.id}/unarchive")
