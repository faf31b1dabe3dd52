"""`context evals run`, from the command's start to its printed results."""

import json
import random
import statistics
from functools import partial

from bench import kit
from bench.measuring import fresh_server, print_table, timed

TASKS, REPEATS = 2000, 5
WORKLOADS = {"Instant model, 64 at once": (0, 64), "500 ms model, 200 at once": (500, 200)}
JUDGE = {
    "name": "Right",
    "kind": "llm_judge",
    "instructions": "Is it right?",
    "output": "pass_fail",
}


def write_sums(path, count):
    pairs = (divmod(n, 10_000) for n in random.Random(0).sample(range(10**8), count))
    path.write_text(
        "question,answer\n" + "".join(f"What is {a} + {b}?,{a + b}\n" for a, b in pairs)
    )


def _ours(latency_ms, concurrency):
    """Seconds for each run with no judge and with one, and how many passed in each."""
    with kit.model_server(latency_ms) as url, fresh_server(OPENAI_BASE_URL=url) as server:
        write_sums(server.folder / "sums.csv", TASKS)
        (server.folder / "judge.json").write_text(json.dumps({"definitions": [JUDGE]}))
        run = partial(server.evals, "run", "sums.csv", "--model", "openai:p70")
        judging = ("--criteria", "judge.json", "--judge-model", "openai:right")
        # A new name each time, so that every run imports and saves the file too.
        runs = [
            timed(partial(run, "--name", number, "--concurrency", concurrency, *flags))
            for number, flags in enumerate([()] * REPEATS + [judging] * 3)
        ]
    (passed,) = {run["values"][0]["passed"] for _, run in runs}
    times = [seconds for seconds, _ in runs]
    return times[:REPEATS], times[REPEATS:], passed


def _row(name, with_peers):
    latency_ms, concurrency = WORKLOADS[name]
    plain, judged, passed = _ours(latency_ms, concurrency)
    ours, with_judge = statistics.median(plain), statistics.median(judged)
    beside = "——"
    if with_peers:
        flags = ("--tasks", TASKS, "--latency-ms", latency_ms, "--concurrency", concurrency)
        peer = kit.report_of("peers.py", "eval", "promptfoo", *flags)
        assert (peer["stored"], peer["passed"]) == (TASKS, passed), "the two disagree"
        beside = f"{peer['wall_s']:.1f} s", f"{peer['wall_s'] / ours:.1f}"
    judge = f"{with_judge:.1f} s, {with_judge / ours:.1f} times"
    return [name, f"{ours:.1f} s", f"{plain[0]:.1f} s", *beside, judge]


def measure(with_peers):
    heads = ["Evals", "Its first run", "promptfoo", "Times as fast", "Evals with a judge"]
    print_table([f"{TASKS:,} tasks", *heads], (_row(name, with_peers) for name in WORKLOADS))
