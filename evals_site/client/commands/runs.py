from __future__ import annotations

import argparse
import os
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    ClientError,
    Command,
    OneOf,
    Options,
    Outcome,
    command,
    id_or_name,
    read_criteria,
    say,
)
from evals_site.client.commands import benchmarks, datasets, monitors
from evals_site.client.downloads import save_download
from evals_site.client.names import id_of
from evals_site.client.watching import report, tell, wait_for_end, watch

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the run", metavar="RUN_ID", type=id_or_name("run"))
MONITOR = "monitor:"
FORMATS = {
    "junit": "JUnit XML",
    "markdown": "Markdown for a pull request",
    "csv": "CSV",
    "jsonl": "JSON Lines",
}


def _writable(value: str) -> Path:
    """Found out now, and not after the run has been paid for."""
    path = Path(value)
    nearest = next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))
    if value == "-" or nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write a file at “{value}”")
    return path


FILES = tuple(
    Argument(f"--{name}", f"also write the results as {kind}", metavar="FILE", type=_writable)
    for name, kind in FORMATS.items()
)
REPEATS = Argument("--runs-per-task", "repeats, 1 to 5; default: 1", metavar="N", type=int)
MAX_COST = Argument("--max-cost", "a cap on all that the run spends", metavar="USD", type=float)
RUN_FLAGS = (
    REPEATS,
    Argument("--concurrency", "calls at once; default: 16", metavar="N", type=int),
    Argument("--timeout", "for one call; default: 300", metavar="SECONDS", type=float),
    Argument("--seed", "fixes the order of the tasks", metavar="N", type=int),
    MAX_COST,
    Argument("--max-output-tokens", "a call, under a cap; default: 4096", metavar="N", type=int),
    Argument("--stop-when-decided", "end once the comparison is settled", action="store_true"),
    Argument(
        "--baseline-run", "a finished run to compare with", metavar="ID", type=id_or_name("run")
    ),
    Argument(
        "--fail-on-regression",
        "exit 1 if worse than --baseline-run, else the pinned run, else the first value",
        action="store_true",
    ),
    *FILES,
)


def _run_fields(options: Options) -> dict[str, Any]:
    return {
        "runsPerTask": options.runs_per_task,
        "concurrency": options.concurrency,
        "timeout": options.timeout,
        "seed": options.seed,
        "maxCostUsd": options.max_cost,
        "maxOutputTokens": options.max_output_tokens,
        "stopWhenDecided": options.stop_when_decided,
        "baselineRunId": options.baseline_run,
        "failOnRegression": options.fail_on_regression,
    }


def _files(options: Options) -> dict[str, Path]:
    return {name: path for name in FORMATS if (path := getattr(options, name))}


def _refuse_files(options: Options, cause: str) -> None:
    for name in _files(options):
        raise ClientError(f"--{name} {cause}.")


def _with_files(server: Server, options: Options, outcome: Outcome) -> Outcome:
    for name, path in _files(options).items():
        save_download(server, f"/runs/{outcome.document['id']}/export", path, format=name)
    return outcome


def _see_through(server: Server, options: Options, run_id: str) -> Outcome:
    return _with_files(server, options, watch(server, run_id))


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
    tell([run["estimate"]["summary"]])
    return _see_through(server, options, run["id"])


@command(
    "runs start",
    benchmarks.ID,
    Argument("--wait", "wait for the verdict", action="store_true"),
    *RUN_FLAGS,
    example="BENCHMARK_ID --wait --runs-per-task 3",
)
def start_run(server: Server, options: Options) -> Any:
    """Run an evaluation on the latest saved version of its datasets."""
    if not options.wait:
        _refuse_files(options, "needs --wait")
    run = server.write(f"/benchmarks/{options.id}/runs", **_run_fields(options))
    tell([run["estimate"]["summary"]])
    if run["unsavedChangesLeftOut"]:
        say("A dataset has unsaved changes. This run leaves them out.")
    return _see_through(server, options, run["id"]) if options.wait else run


@command("runs estimate", benchmarks.ID, REPEATS, example="BENCHMARK_ID --runs-per-task 3")
def estimate_run(server: Server, options: Options) -> Any:
    """Print the calls and the cost that a run would take, without starting it."""
    estimate = server.get(f"/benchmarks/{options.id}/estimate", runsPerTask=options.runs_per_task)
    tell([estimate["summary"]])
    return estimate


@command("runs list", benchmarks.ID, example="BENCHMARK_ID")
def list_runs(server: Server, options: Options) -> Any:
    """List an evaluation's runs, newest first."""
    return server.get(f"/benchmarks/{options.id}/runs")


@command("runs watch", ID, *FILES, example="RUN_ID")
def watch_run(server: Server, options: Options) -> Any:
    """Wait for a run to end, and print its results."""
    return _see_through(server, options, options.id)


@command("runs stop", ID, example="RUN_ID")
def stop_run(server: Server, options: Options) -> Any:
    """Stop a run. What it has finished is kept."""
    server.write(f"/runs/{options.id}/stop")
    return wait_for_end(server, options.id)


def _reopening(action: str, summary: str, example: str = "RUN_ID") -> Command:
    def reopen(server: Server, options: Options) -> Any:
        if options.no_wait:
            _refuse_files(options, "cannot go with --no-wait")
        run = server.write(f"/runs/{options.id}/{action}", maxCostUsd=options.max_cost)
        return run if options.no_wait else _see_through(server, options, options.id)

    no_wait = Argument("--no-wait", "print the run at once", action="store_true")
    return Command(f"runs {action}", summary, example, (ID, MAX_COST, no_wait, *FILES), reopen)


resume = _reopening("resume", "Run what a run left undone.", "RUN_ID --max-cost 20")
retry = _reopening("retry", "Ask again where the agent erred, and grade again where a judge did.")
regrade = _reopening("regrade", "Grade a run's stored answers by the latest saved criteria.")


@command("runs pin", ID, example="RUN_ID")
def pin_run(server: Server, options: Options) -> Any:
    """Make a run what --fail-on-regression compares its evaluation's later runs with."""
    return server.write(f"/runs/{options.id}/pin", "PUT")


@command("runs unpin", ID, example="RUN_ID")
def unpin_run(server: Server, options: Options) -> Any:
    """Leave a run's evaluation with no pinned run."""
    return server.write(f"/runs/{options.id}/pin", "DELETE")


@command(
    "runs compare",
    Argument("baseline", "the run to compare with", metavar="BASELINE_ID", type=id_or_name("run")),
    ID,
    Argument("--tasks", "most to list of each kind; default: 100", metavar="N", type=int),
    example="OLD_RUN_ID NEW_RUN_ID",
)
def compare_runs(server: Server, options: Options) -> Any:
    """Compare two runs on the tasks that they share."""
    path = f"/runs/{options.id}/compare"
    found = server.get(path, baseline=options.baseline)
    for value, each in enumerate(found["comparisons"]):
        query = {"baseline": options.baseline, "value": value}
        for show in ("regressed", "improved"):
            most = min(each[show], 100 if options.tasks is None else max(options.tasks, 0))
            tasks = server.walk(f"{path}/tasks", show=show, **query)
            each[f"{show}Tasks"] = list(islice(tasks, most))
    tell(
        "{candidate} against {baseline} in {baselineRun[name]}: {verdict}. Of {tasks:,} tasks, "
        "it fixes {improved:,} and breaks {regressed:,}.".format(**each)
        for each in found["comparisons"]
    )
    tell(found["differences"])
    return found


@command("runs passes", ID, example="RUN_ID")
def list_passes(server: Server, options: Options) -> Any:
    """Print how a run stood before each regrade, and what differs now."""
    return server.get(f"/runs/{options.id}/passes")


@command("runs suspects", ID, example="RUN_ID")
def list_suspects(server: Server, options: Options) -> Any:
    """List the tasks that every value fails, or that always give a judge error."""
    return server.walk(f"/runs/{options.id}/suspects")


@command(
    "runs tasks",
    ID,
    Argument("--outcome", "such as failed"),
    Argument("--changed-since-pass", "those that a regrade changed", metavar="N", type=int),
    example="RUN_ID",
)
def list_attempts(server: Server, options: Options) -> Any:
    """List a run's answers and their grades."""
    wanted = {"outcome": options.outcome, "changedSincePass": options.changed_since_pass}
    return server.walk(f"/runs/{options.id}/tasks", limit=50, **wanted)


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


@command(
    "results",
    Argument("id", "a run's id, or monitor:ID", metavar="ID"),
    *monitors.PERIOD,
    *FILES,
    example="RUN_ID",
)
def results(server: Server, options: Options) -> Any:
    """Print a run's or a monitor's results as they stand."""
    if options.id.startswith(MONITOR):
        _refuse_files(options, "goes with a run's id")
        monitor_id = id_of(server, id_or_name("monitor")(options.id.removeprefix(MONITOR)))
        return monitors.report(server, monitor_id, options)
    if options.since or options.to:
        raise ClientError("--from and --to go with monitor:ID.")
    run = server.get(f"/runs/{id_of(server, id_or_name('run')(options.id))}/status")
    return _with_files(server, options, report(server, run))
