from __future__ import annotations

import json
from argparse import BooleanOptionalAction
from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    Argument,
    ClientError,
    Options,
    command,
    identifier,
    read_criteria,
    read_object,
    read_text,
    repeated,
)
from evals_site.client.commands.datasets import DATASET, VERSION

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the task", metavar="TASK_ID", type=identifier)
CONTENT = (
    Argument("--prompt", "what the agent is asked; - for standard input", metavar="P"),
    Argument("--golden", "the expected answer", metavar="G"),
    repeated("--input-file", "a file that the agent gets", metavar="F"),
    repeated("--expected-file", "a file that only criteria can open", metavar="F"),
    Argument("--must-pass", "any failure of it misses the gate", action=BooleanOptionalAction),
    Argument("--criteria", "the task's own", metavar="FILE"),
    Argument("--file", "any of its fields as JSON: see `describe item-input`"),
)


def _content(server: Server, options: Options) -> dict[str, Any]:
    """Flags win over the file."""
    flags = {
        "prompt": read_text("-") if options.prompt == "-" else options.prompt,
        "golden": options.golden,
        "criteria": options.criteria and read_criteria(options.criteria),
        "inputUploadIds": options.input_file and list(map(server.upload, options.input_file)),
        "expectedUploadIds": options.expected_file
        and list(map(server.upload, options.expected_file)),
        "mustPass": options.must_pass,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    return (read_object(options.file) if options.file else {}) | given


@command(
    "datasets items list",
    DATASET,
    VERSION,
    Argument("--query", "words in the prompt, expected answer or metadata", metavar="TEXT"),
    repeated("--metadata", "only tasks with this value", metavar="KEY=VALUE"),
    example="--dataset DATASET_ID --metadata topic=refunds",
)
def list_items(server: Server, options: Options) -> Any:
    """List a dataset's tasks."""
    query = {"version": options.version, "query": options.query}
    metadata = options.metadata and json.dumps(options.metadata)
    return server.walk(f"/datasets/{options.dataset}/items", metadata=metadata, **query)


@command("datasets items get", ID, example="TASK_ID")
def get_item(server: Server, options: Options) -> Any:
    """Show a task as the draft has it."""
    return server.get(f"/items/{options.id}")


@command(
    "datasets items create",
    DATASET,
    *CONTENT,
    example='--dataset DATASET_ID --prompt "What is 2 + 2?" --golden 4',
)
def create_item(server: Server, options: Options) -> Any:
    """Add one task to a dataset's draft."""
    if options.prompt is None and not options.file:
        raise ClientError("Give --prompt, or the task as a --file.")
    return server.write(f"/datasets/{options.dataset}/items", **_content(server, options))


@command("datasets items update", ID, *CONTENT, example="TASK_ID --golden 4")
def update_item(server: Server, options: Options) -> Any:
    """Change a task in the draft. What you leave out stays; an empty --golden removes it."""
    return server.replace(f"/items/{options.id}", "PATCH", _content(server, options))


@command("datasets items delete", ID, example="TASK_ID")
def delete_item(server: Server, options: Options) -> Any:
    """Take a task out of the draft. Saved versions keep it."""
    return server.write(f"/items/{options.id}", "DELETE")
