from __future__ import annotations

from pathlib import Path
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
from evals_site.client.commands import benchmarks, datasets, monitors
from evals_site.client.watching import report, wait_for_end, watch

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the run", metavar="RUN_ID", type=identifier)
MONITOR = "monitor:"
RUN_FLAGS = (
    Argument("--runs-per-task", "repeats, 1 to 5; default: 1", metavar="N", type=int),
    Argument("--concurrency", "calls at once; default: 16", metavar="N", type=int),
    Argument("--timeout", "for one call; default: 300", metavar="SECONDS", type=float),
    Argument("--seed", "fixes the order of the tasks", metavar="N", type=int),
)


def _run_fields(options: Options) -> dict[str, Any]:
    return {
        "runsPerTask": options.runs_per_task,
        "concurrency": options.concurrency,
        "timeout": options.timeout,
        "seed": options.seed,
    }


@command(
    "run",
    datasets.FILE,
    *benchmarks.DESIGN,
    Argument("--name", "of the dataset and evaluation to reuse; default: the file's stem"),
    Argument("--criteria", "default: compare with the expected answer", metavar="FILE"),
    *datasets.COLUMNS,
    *RUN_FLAGS,
    WORKSPACE,
    example="tasks.csv --model openai:gpt-4o-mini --model openai:gpt-4o",
)
def run_file(server: Server, options: Options) -> Any:
    """Import a file, save it, run it and wait for the verdict."""
    if options.file == "-" and not options.name:
        raise ClientError("Give --name when the tasks come from standard input.")
    run = server.write(
        "/runs",
        name=options.name or Path(options.file).stem,
        definitions=options.criteria and read_criteria(options.criteria),
        **benchmarks.design_fields(options),
        **_run_fields(options),
        **datasets.file_fields(server, options),
    )
    datasets.report_import(run["imported"])
    return watch(server, run["id"])


@command(
    "runs start",
    benchmarks.ID,
    Argument("--wait", "wait for the verdict", action="store_true"),
    *RUN_FLAGS,
    example="BENCHMARK_ID --wait --runs-per-task 3",
)
def start_run(server: Server, options: Options) -> Any:
    """Run an evaluation on the latest saved version of its datasets."""
    run = server.write(f"/benchmarks/{options.id}/runs", **_run_fields(options))
    if run["unsavedChangesLeftOut"]:
        say("A dataset has unsaved changes. This run leaves them out.")
    return watch(server, run["id"]) if options.wait else run


@command("runs list", benchmarks.ID, example="BENCHMARK_ID")
def list_runs(server: Server, options: Options) -> Any:
    """List an evaluation's runs, newest first."""
    return server.get(f"/benchmarks/{options.id}/runs")


@command("runs watch", ID, example="RUN_ID")
def watch_run(server: Server, options: Options) -> Any:
    """Wait for a run to end, and print its results."""
    return watch(server, options.id)


@command("runs stop", ID, example="RUN_ID")
def stop_run(server: Server, options: Options) -> Any:
    """Stop a run. What it has finished is kept."""
    server.write(f"/runs/{options.id}/stop")
    return wait_for_end(server, options.id)


@command("runs tasks", ID, Argument("--outcome", "such as failed"), example="RUN_ID")
def list_attempts(server: Server, options: Options) -> Any:
    """List a run's answers and their grades."""
    return list(server.walk(f"/runs/{options.id}/tasks", outcome=options.outcome))


@command(
    "runs overrule",
    ID,
    Argument("--grade", "its id, from runs tasks", metavar="ID", type=int, required=True),
    OneOf(
        (
            Argument("--pass", "it should pass", dest="passes", action="store_true"),
            Argument("--fail", "it should fail", action="store_true"),
            Argument("--undo", "go back to the criterion's verdict", action="store_true"),
        )
    ),
    Argument("--reason", "needed with --pass and --fail", metavar="TEXT", default=""),
    example='RUN_ID --grade 17 --pass --reason "Twelve is 12"',
)
def overrule(server: Server, options: Options) -> Any:
    """Put your own verdict in place of a grade's, and print the answer as it then stands."""
    path = f"/runs/{options.id}/grades/{options.grade}/overrule"
    if options.undo:
        return server.write(path, "DELETE")
    return server.write(path, "PUT", passed=options.passes, reason=options.reason)


@command(
    "runs split", ID, Argument("--by", "a metadata key", required=True), example="RUN_ID --by topic"
)
def split(server: Server, options: Options) -> Any:
    """Print a run's results for each value of a metadata column."""
    return server.get(f"/runs/{options.id}/split", by=options.by)


def _run_or_monitor(value: str) -> str:
    identifier(value.removeprefix(MONITOR))
    return value


@command(
    "results",
    Argument("id", "a run's id, or monitor:ID", metavar="ID", type=_run_or_monitor),
    *monitors.PERIOD,
    example="RUN_ID",
)
def results(server: Server, options: Options) -> Any:
    """Print a run's or a monitor's results as they stand."""
    if options.id.startswith(MONITOR):
        return monitors.report(server, options.id.removeprefix(MONITOR), options)
    if options.since or options.to:
        raise ClientError("--from and --to go with monitor:ID.")
    return report(server, server.get(f"/runs/{options.id}/status"))
