import json
from xml.etree import ElementTree

from tests.support.model_server import Reply, add_up

SUMS = "question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(60))
MODEL = ("--model", "openai:gpt-4o-mini")


def test_the_gate_sets_the_exit_code(live, models, tmp_path):
    def run(*flags):
        return live.client("run", "-", "--name", "Gated", *MODEL, *flags, stdin=SUMS)

    for flags in (["--fail-on-regression"], ["--junit", tmp_path]):
        assert (run(*flags).returncode, models.requests) == (2, [])
    first = run("--threshold", 100)
    assert (first.returncode, "Estimate: 60 model calls, about $" in first.stderr) == (0, True)
    good = json.loads(first.stdout)["id"]
    assert live.evals("runs", "pin", good)["isPinned"]

    models["gpt-4o-mini"] = lambda request: add_up(request, "is 7 " in request.prompt)
    slipped = run("--fail-on-regression")
    assert (slipped.returncode, "Task 8: What is 7 + 1?" in slipped.stderr) == (0, True)

    models["gpt-4o-mini"] = "0"
    files = {name: tmp_path / "new" / name for name in ("junit", "markdown", "csv", "jsonl")}
    broken = run("--fail-on-regression", *(f"--{name}={path}" for name, path in files.items()))
    assert (broken.returncode, ElementTree.parse(files["junit"]).getroot().get("failures")) == (
        1,
        "61",
    )
    assert "Gate missed" in files["markdown"].read_text()
    assert [len(files[name].read_text().splitlines()) for name in ("csv", "jsonl")] == [61, 60]
    (found,) = live.evals("runs", "compare", good, json.loads(broken.stdout)["id"])["comparisons"]
    assert (found["verdict"], len(found["regressedTasks"])) == ("worse", 60)


def test_a_cap_exits_1_and_a_decision_0(live, models):
    dataset = live.evals("datasets", "import", "-", "--name", "Capped", stdin=SUMS)["id"]
    live.evals("datasets", "save", dataset)
    design = ("benchmark", "create", "--name", "Capped", "--dataset", dataset)
    pair = live.evals(*design, "--model", "openai:wrong", "openai:right", "--threshold", 99)["id"]
    decided = live.evals("runs", "start", pair, "--wait", "--stop-when-decided", "--concurrency", 2)
    assert decided["stopReason"] == "decided"

    task = ("--prompt", "100 + 1", "--golden", 101, "--must-pass")
    live.evals("datasets", "items", "create", "--dataset", dataset, *task)
    live.evals("datasets", "save", dataset)
    alone = live.evals(*design, *MODEL)["id"]
    assert live.evals("runs", "estimate", alone)["agentCalls"] == 61
    models["gpt-4o-mini"] = lambda r: Reply("No", 400) if "100" in r.prompt else add_up(r)
    cap = ("--max-cost", 0.0005, "--max-output-tokens", 20)
    run = live.evals("runs", "start", alone, "--wait", *cap, exit_code=1)
    assert run["stopReason"] == "spend_cap"
    resumed = live.evals("runs", "resume", run["id"], "--max-cost", 1, exit_code=1)
    assert (resumed["status"], resumed["maxCostUsd"]) == ("COMPLETED", 1)
    models["gpt-4o-mini"] = add_up
    assert live.evals("runs", "retry", run["id"])["values"][0]["passed"] == 61
    assert live.evals("runs", "regrade", run["id"], "--no-wait")["gradingPass"] == 2
    assert live.evals("runs", "watch", run["id"])["gate"]["passed"]
