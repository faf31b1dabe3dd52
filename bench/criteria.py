"""What a trivial Python criterion adds to an attempt, beside an exact match on the same run."""

import json
import statistics
from functools import partial

from bench import kit
from bench.measuring import fresh_server, print_table, timed
from bench.runs import TASKS, write_sums
from tests.support.live import EMAIL

CRITERIA = {
    "Exact match": {"kind": "exact_match"},
    "Python": {
        "kind": "code_verifier",
        "code": "def check(answer, task):\n    return answer.strip() == task.expected",
    },
}


def _timings(server, name):
    definitions = [{"name": name, **CRITERIA[name]}]
    (server.folder / "criteria.json").write_text(json.dumps({"definitions": definitions}))
    flags = ("--model", "openai:p70", "--concurrency", 64, "--criteria", "criteria.json")
    _, *warm = (timed(partial(server.evals, "run", "sums.csv", *flags)) for _ in range(4))
    (passed,) = {run["values"][0]["passed"] for _, run in warm}
    return statistics.median(seconds for seconds, _ in warm), passed


def measure(with_peers):
    with kit.model_server(0) as url, fresh_server(OPENAI_BASE_URL=url) as server:
        server.bootstrap(EMAIL, "--python-criteria")
        write_sums(server.folder / "sums.csv", TASKS)
        (exact, right), (python, agreed) = (_timings(server, name) for name in CRITERIA)
    assert right == agreed, "the two criteria disagree on the results"
    added = f"{(python - exact) / TASKS * 1000:.1f} ms"
    heads = ["Attempts", *CRITERIA, "Added to each attempt"]
    print_table(heads, [[f"{TASKS:,}", f"{exact:.1f} s", f"{python:.1f} s", added]])
