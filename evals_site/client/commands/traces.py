from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    Options,
    command,
    file_errors,
    identifier,
    repeated,
    say,
)
from evals_site.client.commands.datasets import DATASET
from evals_site.client.downloads import save_download
from evals_site.client.watching import follow_operation

if TYPE_CHECKING:
    from evals_site.client.connection import Server

OPERATORS = {"=": "eq", "!=": "ne", ">=": "gte", "<=": "lte", ">": "gt", "<": "lt"}


def _condition(text: str) -> dict[str, str]:
    if not (match := re.fullmatch(r"([^=!<>]+?)\s*(!=|>=|<=|=|>|<)(.*)", text, re.DOTALL)):
        raise argparse.ArgumentTypeError(f"write “{text}” like agent=support or 'cost>=0.5'")
    return {"field": match[1], "operator": OPERATORS[match[2]], "value": match[3]}


PERIOD = (
    Argument("--from", "ISO 8601; default: 90 days ago", dest="since", metavar="TIME"),
    Argument("--to", "a bare date includes that day", dest="until", metavar="TIME"),
)
QUERY = Argument("--query", "words that the user or the agent said", metavar="TEXT")
FILTER = repeated("--filter", "such as agent=support or 'cost>=0.5'", metavar="F", type=_condition)
FILTERS = (
    *PERIOD,
    QUERY,
    Argument("--workflow", "its id or name, any, or unclassified", metavar="W"),
    FILTER,
    Argument("--source", "default: real", choices=("real", "run", "judge", "test", "all")),
    WORKSPACE,
)
PAGING = (
    Argument("--limit", "rows, 1 to 100; default: 50", metavar="N", type=int),
    Argument("--cursor", "the nextCursor of the page before"),
    Argument("--all", "walk every page", action="store_true"),
)


def filter_fields(server: Server, options: Options) -> dict[str, Any]:
    return {
        "from": options.since,
        "to": options.until,
        "query": options.query,
        "workflow": options.workflow,
        "filters": options.filter and json.dumps(options.filter),
        "source": options.source,
        **server.scope(options.workspace),
    }


def _page(server: Server, path: str, options: Options) -> Any:
    query = filter_fields(server, options) | {"cursor": options.cursor}
    if not options.all:
        return server.get(path, limit=options.limit, **query)
    printed = 0

    def rows() -> Iterator[Any]:
        nonlocal printed
        for row in server.walk(path, **query):
            printed += 1
            yield row

    return {
        "items": rows(),
        "nextCursor": None,
        "totalCount": lambda: printed,  # Called once the rows have been written.
        "totalCountIsCapped": False,
    }


@command(
    "traces list", *FILTERS, *PAGING, example="--query refund --filter agent=support 'errors>0'"
)
def list_sessions(server: Server, options: Options) -> Any:
    """List trace sessions, newest first."""
    return _page(server, "/traces/sessions", options)


@command("traces calls", *FILTERS, *PAGING, example="--filter model=gpt-4o")
def list_calls(server: Server, options: Options) -> Any:
    """List model calls, newest first."""
    return _page(server, "/traces/calls", options)


@command(
    "traces get",
    Argument("id", "a session's id, or a trace's", metavar="ID", type=identifier),
    Argument("--output", "default: trace-ID.json; - for standard output", metavar="FILE"),
    example="SESSION_ID --output chat.json",
)
def get_session(server: Server, options: Options) -> Any:
    """Write a session with every span to a file, and print a summary of it."""
    session = server.get(f"/traces/sessions/{options.id}")
    whole = session | {
        "turns": list(server.walk(f"/traces/sessions/{session['id']}/turns", limit=20))
    }
    if options.output == "-":
        return whole
    path = Path(options.output or f"trace-{session['id']}.json")
    with file_errors("write", path):
        path.write_text(json.dumps(whole, indent=2, ensure_ascii=False) + "\n", "utf-8")
    say(f"Wrote {session['calls']:,} spans to {path}.")
    return session | {"file": str(path)}


@command(
    "traces import",
    Argument("file", "OTLP JSON or JSONL, or Tempo's export; - for standard input", metavar="FILE"),
    WORKSPACE,
    example="traces.json",
)
def import_file(server: Server, options: Options) -> Any:
    """Import a trace file. Spans that are stored already are left as they are."""
    workspace = server.workspace(options.workspace)
    started = server.write(
        "/traces/import", uploadId=server.upload(options.file), workspaceId=workspace
    )
    return follow_operation(server, started["id"])


@command(
    "traces cost",
    *FILTERS,
    Argument("--split", "such as agent, model, workflow or metadata.KEY", metavar="BY"),
    example="--from 2027-01-01 --split model",
)
def cost(server: Server, options: Options) -> Any:
    """Print spend, tokens, errors and latency by UTC day."""
    return server.get("/analytics/series", split=options.split, **filter_fields(server, options))


@command(
    "traces export",
    *FILTERS,
    Argument(
        "--output",
        "sessions as .csv; any other ending gets their spans",
        metavar="FILE",
        required=True,
    ),
    example="--workflow Refunds --output refunds.csv",
)
def export(server: Server, options: Options) -> Any:
    """Write the sessions that a filter finds to a file."""
    format = "csv" if options.output.lower().endswith(".csv") else "otlp"
    query = filter_fields(server, options)
    size = save_download(server, "/exports/traces", Path(options.output), format=format, **query)
    return {"file": options.output, "format": format, "bytes": size}


@command("traces views list", WORKSPACE, example="")
def list_views(server: Server, options: Options) -> Any:
    """List saved views."""
    return server.get("/views", **server.scope(options.workspace))


@command(
    "traces views save",
    Argument("--name", "it replaces a view of this name", required=True),
    QUERY,
    FILTER,
    WORKSPACE,
    example="--name Errors --filter 'errors>0'",
)
def save_view(server: Server, options: Options) -> Any:
    """Save a filter for everyone in the workspace. A review queue can be filled from it."""
    return server.write(
        "/views",
        name=options.name,
        query=options.query,
        filters=options.filter,
        workspaceId=server.workspace(options.workspace),
    )


@command(
    "traces views delete",
    Argument("id", "the view", metavar="ID", type=identifier),
    example="VIEW_ID",
)
def delete_view(server: Server, options: Options) -> Any:
    """Delete a saved view. No session is deleted."""
    return server.write(f"/views/{options.id}", "DELETE")


@command("filter-options", WORKSPACE, example="")
def filter_options(server: Server, options: Options) -> Any:
    """List the agents, models and other values that traces can be filtered by."""
    return server.get("/traces/filter-options", **server.scope(options.workspace))


@command(
    "datasets items from-traces",
    DATASET,
    repeated("--session", "adds its last turn", metavar="ID", type=identifier),
    repeated("--trace", "adds this one turn", metavar="ID", type=identifier),
    Argument("--every-turn", "of each session", action="store_true"),
    Argument("--keep-answers", "as the expected answers", action="store_true"),
    example="--dataset DATASET_ID --session SESSION_ID",
)
def add_from_traces(server: Server, options: Options) -> Any:
    """Add real requests to a dataset's draft, each with its conversation so far."""
    return server.write(
        f"/datasets/{options.dataset}/items/from-traces",
        sessionIds=options.session,
        traceIds=options.trace,
        everyTurn=options.every_turn,
        keepAnswers=options.keep_answers,
    )
