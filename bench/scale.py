"""One worker against four that share no disk, each with the same limit, on a slow model."""

import statistics
import tempfile
from functools import partial

from bench.measuring import print_table, timed
from bench.runs import write_sums
from tests.support.cluster import running_cluster
from tests.support.model_server import ModelServer, Reply, add_up

TASKS, LATENCY, SLOTS, TIMES = 960, 1, 16, 3
SHARES = "SELECT count(*) FROM runs_attempt WHERE run_id = %s GROUP BY lease_id ORDER BY 1"


def _measure(web, benchmark):
    """From the command's start to its printed results."""
    start = partial(web.evals, "runs", "start", benchmark, "--concurrency", 4 * SLOTS, "--wait")
    runs = [timed(start) for _ in range(TIMES)]
    assert {run["values"][0]["passed"] for _, run in runs} == {TASKS}
    shares = ", ".join(str(count) for (count,) in web.sql(SHARES, runs[-1][1]["id"]))
    return statistics.median(seconds for seconds, _ in runs), shares


def measure(with_peers):
    """No peer spreads a run over machines, so `with_peers` changes nothing."""
    with tempfile.TemporaryDirectory() as folder, ModelServer() as models:
        models["slow"] = lambda request: Reply(add_up(request), delay=LATENCY)
        environment = models.environment() | {"EVALS_WORKER_CONCURRENCY": str(SLOTS)}
        with running_cluster(folder, workers=1, environment=environment) as cluster:
            web = cluster.web
            write_sums(web.folder / "sums.csv", TASKS)
            dataset = web.evals("datasets", "import", "sums.csv", "--name", "Sums")["id"]
            web.evals("datasets", "save", dataset)
            design = ("--name", "Sums", "--dataset", dataset, "--model", "openai:slow")
            benchmark = web.evals("benchmark", "create", *design)["id"]
            results = {1: _measure(web, benchmark)}
            cluster.add_workers(3)
            results[4] = _measure(web, benchmark)
    load = f"{TASKS} tasks, {LATENCY} s model, {SLOTS} calls a worker"
    print_table(
        [load, f"Median of {TIMES}", "Times as fast", "Attempts by each, last run"],
        (
            [f"Workers: {count}", f"{seconds:.1f} s", f"{results[1][0] / seconds:.2f}", shares]
            for count, (seconds, shares) in results.items()
        ),
    )
