import json

import pytest

from tests.support.factories import NUMBER
from tests.support.live import free_port, wait_for
from tests.support.model_server import Reply
from tests.support.public_data import public_file

SUMS = "question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(10))
RECORDED = {
    "6b_finetuning": 200,
    "6b_verification": 361,
    "175b_finetuning": 315,
    "175b_verification": 516,
}


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.fixture
def by_number(file):
    return file("criteria.json", json.dumps({"definitions": [NUMBER]}))


def test_gsm8k_replay_gives_the_recorded_results(live, models, by_number):
    path = public_file("gsm8k/example_model_solutions_first900.jsonl")
    rows = {row["question"]: row for row in map(json.loads, path.read_text().splitlines())}
    for name in RECORDED:
        models[name] = lambda request: rows[request.prompt][request.model]["solution"]

    def run(*names):
        flags = [f"--model=openai:{name}" for name in names]
        return live.evals("run", path, *flags, "--criteria", by_number, "--concurrency", 64)

    assert [value["passed"] for value in run(*RECORDED)["values"]] == list(RECORDED.values())
    (found,) = run("175b_finetuning", "6b_verification")["comparisons"]
    assert (found["improved"], found["regressed"], found["verdict"]) == (147, 101, "better")
    assert round(found["pValue"], 4) == 0.0042


def test_run_builds_a_history_and_saves_a_version_only_for_a_change(live, file):
    def run(content):
        return live.evals(
            "run", file("history.csv", content), "--model", "openai:wrong", "openai:right"
        )

    runs = [run(SUMS), run(SUMS), run(SUMS + "What is 5 + 5?,10\n")]
    assert len({each["evaluationId"] for each in runs}) == 1
    assert [each["datasets"][0]["version"] for each in runs] == [1, 1, 2]
    assert runs[0]["headline"].startswith("openai:right is better than openai:wrong")


def test_the_same_job_step_by_step(live, by_number):
    dataset = live.evals("datasets", "import", "-", "--name", "Steps", stdin=SUMS)["id"]
    live.evals(
        "datasets", "items", "create", "--dataset", dataset, "--prompt", "2 + 2", "--golden", "5"
    )
    live.evals("criteria", "set", "--dataset", dataset, "--file", by_number)
    assert live.evals("datasets", "save", dataset, "--message", "First")["taskCount"] == 11
    design = ("--name", "Steps", "--dataset", dataset, "--model", "openai:right", "--threshold", 95)
    benchmark = live.evals("benchmark", "create", *design)["id"]
    run = live.evals("runs", "start", benchmark, "--wait", exit_code=1)
    assert (run["values"][0]["passed"], run["gate"]["passed"]) == (10, False)
    assert live.evals("results", run["id"], exit_code=1) == run
    (failed,) = live.evals("runs", "tasks", run["id"], "--outcome", "failed")
    assert failed["grades"][0]["reason"] == "Expected 5, got 4."


def test_stop_ends_a_run_whose_model_hangs(live, models):
    models["slow"] = Reply("1", delay=600)
    dataset = live.evals("datasets", "import", "-", "--name", "Slow", stdin=SUMS)["id"]
    live.evals("datasets", "save", dataset)
    design = ("--name", "Slow", "--dataset", dataset, "--model", "openai:slow")
    run = live.evals("runs", "start", live.evals("benchmark", "create", *design)["id"])
    wait_for(lambda: models.requests)
    stopped = live.evals("runs", "stop", run["id"])
    assert (stopped["status"], stopped["values"][0]["notRun"]) == ("STOPPED", 10)


def test_a_failed_run_exits_1_with_the_providers_message(live, file):
    done = live.client("run", file("failing.csv", SUMS), "--model", "openai:gpt-9")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "FAILED")
    assert "The model gpt-9 does not exist." in done.stderr


@pytest.mark.parametrize(
    ("content", "model", "environment", "message"),
    [
        ("prompt,answer\nA,1\n,2\n", "openai:right", {}, "Row 2"),
        (SUMS, "gpt-4o", {}, "provider:model"),
        (SUMS, "openai:right", {"CONTEXT_API_KEY": "tsk_a_b"}, "401"),
        (SUMS, "openai:right", {"CONTEXT_API_KEY": ""}, "Set CONTEXT_API_KEY"),
        (
            SUMS,
            "openai:right",
            {"CONTEXT_APP_ORIGIN": f"http://127.0.0.1:{free_port()}"},
            "Cannot reach",
        ),
    ],
    ids=["file", "model", "key", "no key", "address"],
)
def test_a_mistake_exits_2_and_leaves_nothing(live, file, content, model, environment, message):
    done = live.client("run", file("mistake.csv", content), "--model", model, **environment)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "mistake" not in [dataset["name"] for dataset in live.get("/datasets")]


def test_the_sample_workspace_is_filled_by_real_runs(live):
    (benchmark,) = [each for each in live.get("/benchmarks") if each["name"] == "Refund clerks"]
    run = live.evals("runs", "watch", live.get(f"/benchmarks/{benchmark['id']}/runs")[0]["id"])
    assert run["status"] == "COMPLETED"
    assert all(0 < value["passRate"] < 1 for value in run["values"])
