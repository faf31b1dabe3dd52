"""Following a run to its end, and saying how it went."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from evals_site.client.command import ClientError, Outcome, one_line, say

if TYPE_CHECKING:
    from evals_site.client.connection import Server

BAR_WIDTH = 30
LOG_EVERY_SECONDS = 15
LISTED_TASKS = 20
COUNTS = {
    "passed": "Passed",
    "failed": "Failed",
    "agentErrors": "Agent errors",
    "judgeErrors": "Judge errors",
    "notRun": "Not run",
}


def watch(server: Server, run_id: str) -> Outcome:
    try:
        return report(server, wait_for_end(server, run_id))
    except KeyboardInterrupt:
        say(f"\nThe run goes on. Rejoin it with `context evals runs watch {run_id}`,")
        say(f"or end it with `context evals runs stop {run_id}`.")
        raise


def wait_for_end(server: Server, run_id: str) -> Any:
    _show_progress(server, f"/runs/{run_id}/progress")
    return server.get(f"/runs/{run_id}/status")


def follow_operation(server: Server, operation_id: str) -> Any:
    try:
        ended = _show_progress(server, f"/operations/{operation_id}")
    except KeyboardInterrupt:
        say("\nThe work goes on in the server.")
        raise
    if ended["status"] != "COMPLETED":
        raise ClientError(ended["summary"] or "Someone stopped it.")
    say(one_line(ended["summary"]) + "\n" + server.origin + ended["path"])
    return {"id": ended["id"], **ended["result"]}


def _show_progress(server: Server, path: str) -> Any:
    began = logged = time.monotonic()
    on_terminal = sys.stderr.isatty()
    while not (progress := server.get(path))["finishedAt"]:
        now, left = time.monotonic(), progress["secondsLeft"]
        line = f"{progress['done']:,} of {progress['total']:,}"
        line += "" if left is None else f", about {left:,.0f} s left"
        if on_terminal:
            bar = "█" * (BAR_WIDTH * progress["done"] // (progress["total"] or 1))
            print(f"\r\033[K{bar:░<{BAR_WIDTH}} {line}", end="", file=sys.stderr, flush=True)
        elif now - logged > LOG_EVERY_SECONDS:
            say(line)
            logged = now
        # Often near the end, so that the result is prompt; seldom before, to spare the server.
        time.sleep(min(max((now - began if left is None else left) / 4, 0.04), 1))
    if on_terminal:
        print("\r\033[K", end="", file=sys.stderr)
    return progress


def report(server: Server, run: dict[str, Any]) -> Outcome:
    rows = [["", "Pass rate", "95% interval", *COUNTS.values(), "Cost"], *map(_row, run["values"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:
        cells = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=True))
        say(one_line("  ".join([label.ljust(widths[0]), *cells])))
    say("\n" + one_line(run["headline"]))
    gate = run["gate"] or {"passed": True, "checks": []}
    prompts = {each["number"]: each["prompt"] for each in run["brokenTasks"]}
    for check in gate["checks"]:
        say(one_line(f"{'ok    ' if check['passed'] else 'MISSED'} {check['detail']}"))
        for number in check["taskNumbers"][:LISTED_TASKS]:
            say(one_line(f"         Task {number}: {prompts[number]}"))
        if check["taskCount"] > LISTED_TASKS:
            say(f"         and {check['taskCount'] - LISTED_TASKS:,} more")
    if run["suspectTasks"]:
        say(f"Suspect tasks: {run['suspectTasks']:,}. `runs suspects {run['id']}` lists them.")
    say(server.origin + run["path"])
    return Outcome(run, int(_falls_short(run) or not gate["passed"]))


def _falls_short(run: dict[str, Any]) -> bool:
    """A run that is still going may be polled, but it has not met a gate."""
    if run["status"] in ("FAILED", "STOPPED"):
        return (run["status"], run["stopReason"]) != ("STOPPED", "decided")
    is_gated = run["threshold"] is not None or run["failOnRegression"]
    return bool(run["status"] != "COMPLETED" and is_gated)


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        say(one_line(line))


def _row(value: dict[str, Any]) -> list[str]:
    rate, interval, cost = value["passRate"], value["interval"], value["costUsd"]
    return [
        value["label"],
        "—" if rate is None else f"{rate:.1%}",
        "{:.1%} to {:.1%}".format(*interval) if interval else "—",
        *(f"{value[name]:,}" for name in COUNTS),
        "—" if cost is None else f"${cost:,.{2 if cost >= 1 else 4 if cost >= 0.01 else 6}f}",
    ]
