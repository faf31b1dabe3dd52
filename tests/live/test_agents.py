import gzip
import json

import pytest

from tests.support import public_data, team_servers
from tests.support.live import EMAIL

RUNS_THE_TESTS = """
def check(answer, task):
    tests, name = task.metadata["test"], task.metadata["entry_point"]
    try:
        exec(f"{task.prompt}{answer}\\n{tests}\\ncheck({name})", {})
    except Exception as error:
        return False, repr(error)
    return True
"""


def write(live, name, document):
    (live.folder / name).write_text(json.dumps(document))
    return name


def create_agent(live, **fields):
    return live.evals("agents", "create", "--file", write(live, "agent.json", fields))["id"]


def counts(value):
    return [value[name] for name in ("passed", "failed", "agentErrors", "judgeErrors")]


def test_humaneval_passes_with_its_solutions_and_fails_with_none(live):
    live.bootstrap(EMAIL, "--python-criteria")
    with gzip.open(public_data.public_file("humaneval/HumanEval.jsonl.gz")) as lines:
        tasks = [json.loads(line) | {"empty": "    pass\n"} for line in lines]
    agents = [
        create_agent(live, name=column, kind="recorded", recorded={"column": column})
        for column in ("canonical_solution", "empty")
    ]
    criterion = {
        "name": "Its tests",
        "kind": "code_verifier",
        "code": RUNS_THE_TESTS,
        "seconds": 60,
    }
    criteria = write(live, "tests.json", {"definitions": [criterion]})

    run = live.evals(
        "run", write(live, "he.json", tasks), "--criteria", criteria, "--agent", *agents
    )

    assert [counts(value) for value in run["values"]] == [[164, 0, 0, 0], [0, 164, 0, 0]]
    assert run["comparisons"][0]["verdict"] == "worse"


def test_an_endpoints_exported_spans_are_graded_and_counted(live):
    exporting = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": live.origin,
        "OTEL_EXPORTER_OTLP_HEADERS": f"x-api-key={live.key}",
    }
    tasks = write(live, "orders.json", [{"prompt": f"Where is order {n}"} for n in (17, 18, 99)])
    called = {
        "name": "Looks",
        "kind": "exact_match",
        "match": "tool_called",
        "tool": "lookup_order",
    }
    criteria = write(live, "called.json", {"definitions": [called]})
    real_work = live.get("/traces/sessions")["totalCount"]
    with team_servers.running("agent", **exporting) as url:
        template = {"text": "{{prompt}}", "thread": "{{conversation_id}}"}
        agent = create_agent(
            live,
            name="Orders",
            kind="endpoint",
            endpoint={
                "url": url,
                "requestTemplate": template,
                "answerPath": "data.0.say",
                "headers": {"X-Token": "a-secret-of-the-team"},
            },
        )
        run = live.evals("run", tasks, "--criteria", criteria, "--agent", agent)

    assert counts(run["values"][0]) == [2, 1, 0, 0]
    assert run["costUsd"] == pytest.approx(3 * (1000 * 0.15 + 100 * 0.6) / 1e6)
    first = live.evals("runs", "tasks", run["id"])[0]
    assert (first["answer"], first["toolCalls"][0]["name"]) == ("shipped", "lookup_order")
    assert live.get(f"/traces/sessions/{first['sessionId']}")["modelCalls"] == 1
    assert live.get("/traces/sessions")["totalCount"] == real_work
