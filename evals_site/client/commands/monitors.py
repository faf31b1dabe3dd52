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
    read_object,
    say,
)

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the monitor", metavar="ID", type=id_or_name("monitor"))
FILE = Argument("--file", "the monitor as JSON; - for standard input", required=True)
PERIOD = (
    Argument("--from", "a monitor's requests since this date or time", metavar="T", dest="since"),
    Argument("--to", "a monitor's requests up to this date or time", metavar="T"),
)
# `get` prints these too, and what it prints can be edited and sent back.
READ_ONLY = ("id", "state", "problem", "isAlerting", "webhookHost", "createdAt", "path")


def _read(path: str) -> dict[str, Any]:
    monitor = read_object(path, '"name": "...", "targets": [...], ...')
    for rows in (monitor.get("targets"), monitor.get("libraryCriteria")):
        for row in rows if isinstance(rows, list) else ():
            if isinstance(row, dict) and "id" in row:
                row.pop("name", None)
    return {name: value for name, value in monitor.items() if name not in READ_ONLY}


def _as_new(server: Server, options: Options) -> dict[str, Any]:
    monitor = _read(options.file)
    monitor.pop("revision", None)
    workspace = server.workspace(options.workspace or monitor.get("workspaceId"))
    return monitor | {"workspaceId": workspace}


def _period(options: Options) -> dict[str, Any]:
    return {"from": options.since, "to": options.to}


def report(server: Server, monitor_id: str, options: Options) -> Any:
    found = server.get(f"/monitors/{monitor_id}/results", **_period(options))
    rate = f" ({found['passRate']:.1%})" if found["graded"] else ""
    rest = ", ".join(f"{name} {found[name]:,}" for name in ("errors", "skipped", "waiting"))
    say(f"{found['name']}: {found['passed']:,} of {found['graded']:,} passed{rate}; {rest}.")
    if found["isAlerting"]:
        say("The pass rate has fallen, and has not recovered.")
    if found["problem"]:
        say(f"It cannot grade just now. {found['problem']}")
    return found


@command("monitors create", FILE, WORKSPACE, example="--file monitor.json")
def create_monitor(server: Server, options: Options) -> Any:
    """Create a monitor. It is on at once."""
    return server.write("/monitors", **_as_new(server, options))


@command("monitors try", FILE, WORKSPACE, example="--file monitor.json")
def try_monitor(server: Server, options: Options) -> Any:
    """Grade a few recent requests without saving, and estimate the daily cost."""
    return server.write_paid("/monitors/try", **_as_new(server, options))


@command(
    "monitors list",
    Argument("--workflow", "only those that watch it; its id or name", metavar="W"),
    WORKSPACE,
    example="--workflow Refunds",
)
def list_monitors(server: Server, options: Options) -> Any:
    """List monitors, newest first."""
    return server.get("/monitors", workflow=options.workflow, **server.scope(options.workspace))


@command("monitors get", ID, example="MONITOR_ID > monitor.json")
def get_monitor(server: Server, options: Options) -> Any:
    """Print a monitor, as a file that update takes."""
    return server.get(f"/monitors/{options.id}")


@command("monitors update", ID, FILE, example="MONITOR_ID --file monitor.json")
def update_monitor(server: Server, options: Options) -> Any:
    """Replace a monitor's setup. The file states the revision that it was read at."""
    monitor = _read(options.file)
    monitor.pop("workspaceId", None)
    return server.write(f"/monitors/{options.id}", "PUT", **monitor)


@command("monitors pause", ID, example="MONITOR_ID")
def pause_monitor(server: Server, options: Options) -> Any:
    """Stop sampling and grading for now."""
    return server.write(f"/monitors/{options.id}/pause")


@command("monitors resume", ID, example="MONITOR_ID")
def resume_monitor(server: Server, options: Options) -> Any:
    """Go on with new requests. A backfill grades those that came meanwhile."""
    return server.write(f"/monitors/{options.id}/resume")


@command(
    "monitors backfill",
    ID,
    OneOf((PERIOD[0], Argument("--stop", "drop what is still waiting", action="store_true"))),
    Argument("--dry-run", "only say how many, and about what they cost", action="store_true"),
    example="MONITOR_ID --from 2027-01-01",
)
def backfill(server: Server, options: Options) -> Any:
    """Grade past requests, and again those that were skipped or had an error."""
    path = f"/monitors/{options.id}/backfill"
    if options.stop and options.dry_run:
        raise ClientError("--dry-run goes with --from.")
    if options.stop:
        return server.write(path, "DELETE")
    return server.write(path, dryRun=options.dry_run, **{"from": options.since})


@command(
    "monitors grades",
    ID,
    Argument("--outcome", "passed, failed, error, skipped or waiting"),
    *PERIOD,
    example="MONITOR_ID --outcome failed",
)
def list_grades(server: Server, options: Options) -> Any:
    """List the sampled requests with their grades, newest first."""
    path = f"/monitors/{options.id}/grades"
    return server.walk(path, outcome=options.outcome, **_period(options))


@command("monitors archive", ID, example="MONITOR_ID")
def archive_monitor(server: Server, options: Options) -> Any:
    """Stop a monitor for good. Its grades stay on their traces."""
    return server.write(f"/monitors/{options.id}", "DELETE")
