"""Runs under `kill -9`. FAULT_TEST=full gives the long version."""

import os
import random
import time
from collections import Counter

import pytest

from tests.support.live import LiveServer, wait_for
from tests.support.model_server import Reply, add_up

TASKS, KILLS = (2500, 24) if os.environ.get("FAULT_TEST") == "full" else (300, 4)
CONCURRENCY = 20
RESULTS = """SELECT task_number, cell_number, outcome, attempt.score, answer, count(grade.id)
    FROM runs_attempt attempt LEFT JOIN runs_grade grade ON attempt_id = attempt.id
    WHERE run_id = %s GROUP BY attempt.id ORDER BY 1, 2"""
STORED = "SELECT cell_number, task_number FROM runs_attempt WHERE run_id = %s AND answer <> ''"
pytestmark = pytest.mark.timeout(200 + 40 * KILLS)


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    with LiveServer(tmp_path_factory.mktemp("faults"), model_server.environment()) as started:
        started.start()
        started.bootstrap()
        yield started


def evaluation(server, tasks, *models):
    rows = "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(tasks))
    dataset = server.evals(
        "datasets", "import", "-", "--name", "Sums", stdin=f"prompt,expected\n{rows}"
    )
    server.evals("datasets", "save", dataset["id"])
    flags = ("--name", "Sums", "--dataset", dataset["id"], "--model", *models)
    return server.evals("benchmark", "create", *flags)["id"]


def test_kills_change_no_result_and_repeat_only_what_was_not_stored(server, models):
    rng, answered, weather = random.Random(9), [], {"errors": 0, "delay": 0}

    def program(is_weak):
        def reply(request):
            if rng.random() < weather["errors"]:
                return Reply("Try again", rng.choice((429, 500, 503)))
            answered.append((request.model, request.prompt))
            is_wrong = is_weak and int(add_up(request)) % 3 == 0
            return Reply(add_up(request, is_wrong), delay=weather["delay"])

        return reply

    models["strong"], models["weak"] = program(False), program(True)
    benchmark = evaluation(server, TASKS, "openai:strong", "openai:weak")
    calm = server.evals("runs", "start", benchmark, "--wait")
    answered.clear()
    weather.update(errors=0.1, delay=0.1)
    run = server.evals("runs", "start", benchmark, "--concurrency", CONCURRENCY)["id"]

    at_risk = set()
    for kill in range(1, KILLS + 1):
        wait_for(lambda kill=kill: len(set(answered)) > 2 * TASKS * kill / (KILLS + 2), 90)
        time.sleep(rng.random() / 5)
        victim = ("evals_site.celery", "postgres", "evals_site.celery", "")[kill % 4]
        stored = server.sql(STORED, run)
        server.kill(victim)
        safe = {(("strong", "weak")[cell], f"What is {task - 1} + 1?") for cell, task in stored}
        time.sleep(0.1)
        at_risk |= {(kill, each) for each in set(answered) - safe}
        if not victim:
            server.start()
        wait_for(server.is_healthy)

    stormy = server.evals("runs", "watch", run)
    assert server.sql(RESULTS, run) == server.sql(RESULTS, calm["id"])
    assert stormy["comparisons"] == calm["comparisons"]
    repeats = Counter(answered) - Counter(set(answered))
    print(f"{repeats.total()} calls repeated, of {len(at_risk)} not stored at the kills")
    assert repeats <= Counter(each for _, each in at_risk)


def test_an_attempt_that_kills_its_worker_is_blamed_and_its_neighbours_are_not(server, models):
    def reply(request):
        if "is 7 " in request.prompt:
            server.kill("evals_site.celery")
            # As if the ten seconds of its lease had passed.
            server.sql("UPDATE runs_lease SET expires_at = now()")
        return Reply(add_up(request), delay=0.2)

    models["fatal"] = reply
    run = server.evals("runs", "start", evaluation(server, 12, "openai:fatal"), "--wait")
    (value,) = run["values"]
    assert (run["status"], value["passed"], value["agentErrors"]) == ("COMPLETED", 11, 1)
    (blamed,) = server.get(f"/runs/{run['id']}/tasks", outcome="agent_error")["items"]
    assert (blamed["prompt"], "even alone" in blamed["error"]) == ("What is 7 + 1?", True)
