"""`context evals run`, from the command's start to its printed results."""

import random
import statistics
from functools import partial

from bench import kit
from bench.measuring import fresh_server, print_table, timed

TASKS = 2000
WORKLOADS = {"Instant model, 64 at once": (0, 64), "500 ms model, 200 at once": (500, 200)}


def write_sums(path, count):
    pairs = (divmod(n, 10_000) for n in random.Random(0).sample(range(10**8), count))
    path.write_text(
        "question,answer\n" + "".join(f"What is {a} + {b}?,{a + b}\n" for a, b in pairs)
    )


def _ours(latency_ms, concurrency):
    with kit.model_server(latency_ms) as url, fresh_server(OPENAI_BASE_URL=url) as server:
        write_sums(server.folder / "sums.csv", TASKS)
        flags = ("--model", "openai:p70", "--concurrency", concurrency)
        # A new name each time, so that every run imports and saves the file too.
        runs = [
            timed(partial(server.evals, "run", "sums.csv", "--name", name, *flags))
            for name in "abc"
        ]
    (passed,) = {run["values"][0]["passed"] for _, run in runs}
    return [seconds for seconds, _ in runs], passed


def _row(name, with_peers):
    latency_ms, concurrency = WORKLOADS[name]
    times, passed = _ours(latency_ms, concurrency)
    ours = statistics.median(times)
    row = [name, f"{ours:.1f} s", f"{times[0]:.1f} s"]
    if not with_peers:
        return [*row, "—", "—"]
    flags = ("--tasks", TASKS, "--latency-ms", latency_ms, "--concurrency", concurrency)
    peer = kit.report_of("peers.py", "eval", "promptfoo", *flags)
    assert (peer["stored"], peer["passed"]) == (TASKS, passed), "the two disagree on the results"
    return [*row, f"{peer['wall_s']:.1f} s", f"{peer['wall_s'] / ours:.1f}"]


def measure(with_peers):
    heads = [f"{TASKS:,} tasks", "Evals, median of 3", "Evals, first", "promptfoo", "Times as fast"]
    print_table(heads, (_row(name, with_peers) for name in WORKLOADS))
