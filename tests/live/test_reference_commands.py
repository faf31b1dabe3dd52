"""A row for each command of the published client, and the commands that finish each family."""

import json
import os
import pty
import shlex
import signal
import subprocess
import zipfile

import pytest

from tests.support.factories import JUDGE, NUMBER
from tests.support.live import PROGRAMS, wait_for
from tests.support.model_server import Reply
from tests.support.otlp import chat, request

OWN = JUDGE | {"name": "Own"}
MONITOR = {
    "name": "Live",
    "passMark": 0.5,
    "targets": [{"kind": "workflow", "id": "Billing", "samplePercent": 100}],
    "definitions": [JUDGE | {"model": "openai:judge"}],
}
FILES = {
    "tasks.csv": "prompt,expected\nWhat is 1 + 1?,2\n",
    "number.json": json.dumps({"definitions": [NUMBER]}),
    "own.json": json.dumps({"definitions": [OWN]}),
    "monitor.json": json.dumps(MONITOR),
    "agent.json": json.dumps({"name": "Clerk", "model": "openai:right"}),
    "SKILL.md": "---\nname: sums\n---\nAdd up.",
}
SESSION = f"{8001:032x}"
# In order. Each gives a path into what it prints, and what is there.
PUBLISHED = [
    ("describe dataset", "properties.id.type", "string"),
    ("workflows create --name Billing --agent billing", "name", "Billing"),
    ("targets workflow", "0.name", "Billing"),
    ("datasets create --name Draft --workspace Main --workflow Billing", "name", "Draft"),
    ("datasets update Draft --name Sums", "name", "Sums"),
    ("datasets items create --dataset Sums --prompt 'What is 2 + 2?' --golden 4", "golden", "4"),
    ("datasets import tasks.csv --dataset sums --criteria own.json", "criteria.0.name", "Own"),
    ("criteria set --dataset Sums --file number.json", "criteria.0.name", "Right number"),
    ("datasets save Sums", "number", 1),
    ("datasets get Sums", "hasUnsavedChanges", False),
    ("datasets duplicate Sums --name Copy", "taskCount", 2),
    ("datasets list --workspace Main --limit 1", "items.0.name", "Copy"),
    ("datasets delete Copy", "archived", True),
    ("datasets list --workflow Billing", "items.0.name", "Sums"),
    ("criteria share --file own.json", "criteria.0.name", "Own"),
    ("criteria library", "0.definition.kind", "llm_judge"),
    ("benchmark create --name Compare --dataset Sums --model openai:right", "axis", "model"),
    ("datasets links Sums", "0.name", "Compare"),
    ("runs start Compare --wait --runs-per-task 2", "values.0.passed", 4),
    ("benchmark list --workflow Billing", "0.runCount", 1),
    ("monitors create --file monitor.json", "name", "Live"),
    ("monitors list --workflow Billing", "0.name", "Live"),
    ("results monitor:Live", "errors", 0),
    ("list --workflow Billing", "1.kind", "benchmark"),
    ("models list --agent", "judges.agentModels.0.id", "openai:right"),
    ("filter-options", "agents.0.id", "billing"),
    ("traces list --workflow Billing", "items.0.title", "My invoice"),
    (f"traces get {SESSION} --output chat.json", "file", "chat.json"),
]
FAMILIES = [
    ("results Compare#1", "status", "COMPLETED"),
    ("criteria get --dataset Sums", "definitions.0.match", "number"),
    ("criteria try --dataset Sums --file number.json", "passed", 2),
    ("criteria update Own --file number.json", "name", "Right number"),
    ("criteria unshare 'right number'", "archived", True),
    ("agents create --file agent.json", "name", "Clerk"),
    ("skills upload SKILL.md", "name", "sums"),
    ("skills download sums@latest --output sums.zip", "file", "sums.zip"),
    ("benchmark update Compare --threshold 50", "values.0.label", "openai:right"),
    ("benchmark update Compare --skill-version none sums@1 --base-agent Clerk", "threshold", 50),
    ("benchmark update Compare --agent Clerk --no-threshold", "threshold", None),
    ("traces views save --name Bills --filter agent=billing", "query", "f=agent%3Dbilling"),
    ("traces views list", "0.name", "Bills"),
    ("traces export --workflow Billing --output chats.csv", "format", "csv"),
    ("benchmark delete Compare", "archived", True),
    ("skills delete sums", "archived", True),
]


@pytest.fixture(scope="module")
def evals(live_session):
    """The client, as the owner of an organization of its own."""
    made = live_session.bootstrap("client@example.com", "--org", "Client Co")
    shared = "UPDATE accounts_organization SET uses_environment_providers = true WHERE id = %s"
    live_session.sql(shared, made["orgId"])
    for name, content in FILES.items():
        (live_session.folder / name).write_text(content)
    variables = {"CONTEXT_API_KEY": made["apiKey"], "CONTEXT_ORG_ID": made["orgId"]}

    def run(line, **options):
        return live_session.evals(*shlex.split(line), **options, **variables)

    run.variables = variables
    return run


def dig(document, path):
    for step in path.split("."):
        document = document[int(step) if step.isdecimal() else step]
    return document


def test_every_published_command_and_each_family(evals, live):
    spans = request(chat("My invoice", trace=8001, agent_name="billing"))
    headers = {"X-API-Key": evals.variables["CONTEXT_API_KEY"]}
    live.http.post(f"{live.origin}/v1/traces", json=spans, headers=headers).raise_for_status()
    for line, path, expected in PUBLISHED + FAMILIES:
        if line.startswith("traces list"):
            wait_for(lambda line=line: evals(line)["items"], every=1)
        assert dig(evals(line), path) == expected, line
    assert "My invoice" in (live.folder / "chats.csv").read_text()
    assert zipfile.ZipFile(live.folder / "sums.zip").namelist()[0].endswith("SKILL.md")

    changed = json.dumps(evals("agents get Clerk") | {"instructions": "Be brief."})
    assert evals("agents update Clerk --file -", stdin=changed)["instructions"] == "Be brief."
    assert evals("agents delete Clerk")["archived"]


def test_a_task_is_edited_and_its_criterion_promoted(evals):
    evals("datasets create --name Edits")
    task = evals("datasets items create --dataset Edits --prompt - --criteria own.json", stdin="Hi")
    changed = evals(f"datasets items update {task['id']} --golden Hello --must-pass")
    assert [changed[name] for name in ("prompt", "golden", "metadata")] == [
        "Hi",
        "Hello",
        {"mustPass": True},
    ]
    assert changed["criteria"] == task["criteria"] != []
    evals("datasets save Edits")
    evals("criteria set --dataset Edits --file own.json --remove-from-tasks ' OWN '")
    assert evals(f"datasets items get {task['id']}")["criteria"] == []
    assert evals("datasets items list --dataset Edits --version 1")[0]["criteria"] != []
    evals(f"datasets items delete {task['id']}")
    dataset = evals("datasets delete Edits")
    assert evals(f"datasets unarchive {dataset['id']}")["taskCount"] == 0


def test_a_name_must_be_known_and_unambiguous(evals, live):
    twins = [evals("datasets create --name Twin")["id"] for _ in range(2)]
    for name, said in (("Twin", twins[1]), ("Refund requests", "No dataset is named")):
        done = live.client("datasets", "get", name, **evals.variables)
        assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True)


def test_with_monitoring_off_its_commands_exit_2_and_list_still_works(evals, live):
    switch = "UPDATE accounts_organization SET monitoring_enabled = %s WHERE name = 'Client Co'"
    live.sql(switch, False)
    try:
        for line in ("monitors list", "criteria library", f"results monitor:{SESSION}"):
            done = live.client(*line.split(), **evals.variables)
            assert (done.returncode, done.stderr[:25]) == (2, "Benchmark API error 403: ")
        assert {each["kind"] for each in evals("list")} <= {"benchmark"}
    finally:
        live.sql(switch, True)


def test_a_terminal_gets_a_bar_and_ctrl_c_leaves_the_run_going(evals, live, models):
    models["slow"] = Reply("2", delay=3)
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        [PROGRAMS / "context", "evals", "run", "tasks.csv", "--model", "openai:slow"],
        env=live.environment | evals.variables,
        cwd=live.folder,
        stderr=its_end,
    ) as client:
        shown = b""
        while "░".encode() not in shown:
            shown += os.read(terminal, 4096)
        client.send_signal(signal.SIGINT)
    assert (client.returncode, b"context evals runs watch" in os.read(terminal, 4096)) == (
        130,
        True,
    )
    assert evals("runs watch tasks#latest")["values"][0]["passed"] == 1
