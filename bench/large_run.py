"""A run of 200,000 attempts against one of 2,000, and its pages while it goes and afterwards."""

import re
import statistics
import zlib
from datetime import UTC, datetime
from functools import partial

from bench import kit
from bench.measuring import (
    fresh_server,
    page,
    print_table,
    print_timings,
    signed_in,
    summed_pss,
    timed,
)
from bench.runs import write_sums
from tests.support.live import wait_for

SMALL, LARGE = 2000, 200_000
PERCENTS, REPEATS = (60, 70), 2
CELLS = len(PERCENTS) * REPEATS
MODELS = [flag for percent in PERCENTS for flag in ("--model", f"openai:p{percent}")]
FLAGS = ("--runs-per-task", REPEATS, "--concurrency", 64)
FILTERS = {
    "Regressed, which none is": "show=regressed",
    "Improved": "show=improved",
    "Errors, which none has": "show=error",
    "Failed a criterion": "criterion={criterion}",
    "A common word": "q=what",
    "A word that no task has": "q=zebra",
    "The last page": "after={last}",
}


def _evaluation(server, attempts):
    """Its id, and how many tasks each model must get right."""
    name, file = str(attempts), server.folder / f"{attempts}.csv"
    write_sums(file, attempts // CELLS)
    head, *lines = file.read_text().splitlines()
    file.write_text("\n".join([f"{head},topic", *(f"{e},{n % 12}" for n, e in enumerate(lines))]))
    dataset = server.evals("datasets", "import", file, "--name", name)["id"]
    server.evals("datasets", "save", dataset)
    made = server.evals("benchmark", "create", "--name", name, "--dataset", dataset, *MODELS)
    sums = ("+".join(re.findall(r"\d+", line)[:2]) for line in lines)
    draws = [zlib.crc32(each.encode()) % 100 for each in sums]  # The kit's own rule.
    return made["id"], [sum(draw < percent for draw in draws) for percent in PERCENTS]


def _start(server, evaluation):
    return server.evals("runs", "start", evaluation, *FLAGS)


def _reach(server, run, share):
    def is_there():
        progress = server.get(f"/runs/{run['id']}/progress")
        return progress["finishedAt"] or progress["total"] * share < progress["done"]

    wait_for(is_there, seconds=3600, every=0.1)


def _finish(server, run, right):
    """The checked results, and the milliseconds for each attempt until they were stored."""
    _reach(server, run, 1)
    took = datetime.now(UTC) - datetime.fromisoformat(run["createdAt"])
    run = server.get(f"/runs/{run['id']}/status")
    (comparison,) = run["comparisons"]
    assert [each["passed"] for each in run["values"]] == [REPEATS * each for each in right]
    assert (comparison["improved"], comparison["regressed"]) == (right[1] - right[0], 0)
    assert (run["status"], comparison["verdict"]) == ("COMPLETED", "better")
    return run, took.total_seconds() * 1000 / run["total"]


def _run_page(browser, url, run):
    criterion = next((each["name"] for each in run["values"][0]["criteria"]), "")
    values = {"criterion": criterion, "last": run["taskCount"] - 50}
    return {
        "Run page": page(browser, url),
        "Its figures": page(browser, url, "live"),
        **{
            f"Tasks: {name}": page(browser, f"{url}?{query.format(**values)}", "matrix")
            for name, query in FILTERS.items()
        },
        "A task": page(browser, f"{url}tasks/{run['taskCount'] // 2}/?show=regressed"),
    }


def _other_pages(server, browser, home, run):
    url, evaluation = server.origin + run["path"], run["evaluationId"]
    paths = [
        *(
            f"/runs/{{id}}/{each}"
            for each in ("status", "tasks", "split?by=topic", "suspects", "corrected")
        ),
        *("/runs/{id}/compare", "/runs/{id}/compare/tasks"),
        *("/benchmarks/{evaluationId}/runs", "/benchmarks/{evaluationId}/estimate"),
    ]
    return {
        "By metadata": page(browser, f"{url}split/?split=topic"),
        "Compare": page(browser, f"{home}evaluations/compare/?run={run['id']}"),
        "Evaluations": page(browser, f"{home}evaluations/"),
        "The evaluation": page(browser, f"{home}evaluations/{evaluation}/"),
        **{f"`GET {path}`": partial(server.get, path.format(**run)) for path in paths},
    }


def measure(with_peers):
    """The kit's peers are measured by the `runs` suite, so `with_peers` changes nothing."""
    with kit.model_server(0) as url, fresh_server(OPENAI_BASE_URL=url) as server:
        browser, home = signed_in(server)
        evaluation, right = _evaluation(server, SMALL)
        times = [_finish(server, _start(server, evaluation), right)[1] for _ in range(3)]
        small = statistics.median(times)

        evaluation, right = _evaluation(server, LARGE)
        # A run to compare with. Reading it costs about as much whether or not it ran to its end.
        baseline = _start(server, evaluation)
        _reach(server, baseline, 0.02)
        server.evals("runs", "stop", baseline["id"])
        _reach(server, baseline, 1)

        run, memory = _start(server, evaluation), []
        url = server.origin + run["path"]
        for share in (0.1, 0.9):
            _reach(server, run, share)
            memory.append(f"{summed_pss(server.processes('evals_site.celery')) / 1e6:.0f} MB")
            if share < 0.5:
                live = server.get(f"/runs/{run['id']}/status")
                print_timings("While it goes", _run_page(browser, url, live))
        run, large = _finish(server, run, right)
        print_table(
            [f"An attempt of {SMALL:,}", f"Of {LARGE:,}", "Ratio", "Worker at 10%", "At 90%"],
            [[f"{small:.2f} ms", f"{large:.2f} ms", f"{large / small:.2f}", *memory]],
        )
        pages = _run_page(browser, url, run) | _other_pages(server, browser, home, run)
        print_timings("Once it has ended", pages)
        assert server.get(f"/runs/{run['id']}/compare")["sharedTasks"] == LARGE // CELLS
        seconds, text = timed(page(browser, f"{url}export/"))
        assert text.count("\n") == LARGE + 1
        print(f"The CSV export took {seconds:.1f} s.")
