"""Standard tools drive a server of their own through its OpenAPI documents."""

import importlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest

from tests.support import otlp
from tests.support.fuzzing import ROWS_FILE, Fuzzer
from tests.support.live import PROGRAMS, LiveServer, wait_for

# Setting it also tries each parameter's boundary values. See docs/api.md.
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "0"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has no provider but its own samples, no email server and no model to download."""
    folder = tmp_path_factory.mktemp("openapi")
    with LiveServer(folder, {"EVALS_EMBEDDING_MODEL": str(folder / "absent")}) as started:
        started.start("--demo")
        started.bootstrap()
        yield started


def post(server, path, status, **options):
    reply = server.http.post(server.origin + path, headers={"X-API-Key": server.key}, **options)
    assert reply.status_code == status, reply.text
    return reply.json()


def send(server, spans):
    post(server, "/v1/traces", 200, json=otlp.request(spans))


def test_a_generated_client_meets_each_session_once_while_spans_arrive(
    server, tmp_path, monkeypatch
):
    command = [PROGRAMS / "openapi-python-client", "generate", "--meta", "none"]
    command += ["--url", f"{server.origin}/api/v1/evals/openapi.json", "--fail-on-warning"]
    (config := tmp_path / "config.json").write_text('{"post_hooks": []}')
    command += ["--output-path", tmp_path / "generated", "--config", config]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    monkeypatch.syspath_prepend(tmp_path)
    client = importlib.import_module("generated").AuthenticatedClient(server.origin, server.key)
    listing = importlib.import_module("generated.api.traces.list_trace_sessions")

    stored, traces, start = 300, count(1000), otlp.AN_HOUR_AGO
    # Three sessions share each start, so pages also end within a tie.
    chats = (otlp.chat(trace=n + 1, session=f"old-{n}", at=start + n // 3) for n in range(stored))
    send(server, [span for chat in chats for span in chat])

    def arrive(n):
        """Late spans and turns, earlier and later than their session, and new sessions."""
        trace, old, at = next(traces), n * 37 % stored, start + (-500, 50, 3000)[n % 3]
        late = otlp.span(trace, otlp.usage(), trace=old + 1, parent=1, at=at)
        turn = otlp.chat(trace=trace, session=f"old-{stored - 1 - old}", at=at)
        send(server, [late, *turn, *otlp.chat(trace=next(traces), session=f"new-{n}", at=at)])

    def keep_sending():
        while not has_ended.is_set():
            arrive(next(rounds))
            has_arrived.set()

    has_ended, has_arrived, rounds = Event(), Event(), count()
    with client, ThreadPoolExecutor(1) as pool:
        pages = [listing.sync(client=client, limit=7)]
        sender = pool.submit(keep_sending)
        try:
            while cursor := pages[-1].next_cursor:
                assert has_arrived.wait(30)
                has_arrived.clear()
                pages.append(listing.sync(client=client, limit=7, cursor=cursor))
        finally:
            has_ended.set()
        sender.result()
        assert listing.sync(client=client).total_count == stored + next(rounds)

    met = [session for page in pages for session in page.items]
    assert sorted(each.external_id for each in met) == sorted(f"old-{n}" for n in range(stored))
    assert any(each.model_calls > 1 for each in met)
    pins = {(each.window.to, each.window.written_by, each.total_count) for each in pages}
    assert [total for _, _, total in pins] == [stored]


@pytest.fixture
def sample(server):
    """The sample workspace, as the key's own, with what it lacks added."""
    unfinished = "SELECT 1 FROM core_operation WHERE finished_at IS NULL"
    wait_for(lambda: not server.sql(unfinished), 180, every=0.5)
    ((workspace_id,),) = server.sql("SELECT id FROM accounts_workspace WHERE is_sample")
    server.sql("UPDATE accounts_apikey SET workspace_id = %s", workspace_id)
    server.sql("UPDATE accounts_deployment SET refuses_overruns = false")
    # Only the deployment's administrator may name an address, so no generated one is ever called.
    server.sql("UPDATE accounts_user SET is_deployment_admin = false")
    assert server.sql("SELECT allowed_addresses FROM accounts_deployment") == [("",)]
    calling = {"name": "Caller", "endpoint": {"url": f"{server.origin}/healthz"}}
    assert "must first allow" in post(server, "/api/v1/manage/agents", 400, json=calling)["error"]

    spans = post(server, "/api/v1/manage/uploads", 201, json=otlp.request(otlp.chat()))
    post(server, "/api/v1/manage/traces/import", 201, json={"uploadId": spans["id"]})
    agent = post(server, "/v1/agents", 200, json={"name": "Clerk"})["id"]
    form = {"dataset_name": "set", "dataset_type": "evaluation_set"}
    post(server, f"/v1/agents/{agent}/datasets/evaluate", 200, data=form, files={"file": ROWS_FILE})
    job = {"metrics": "equivalence", "evalset_name": "set", "llm_model_id": "sample:basic-clerk"}
    job["judge_model"] = "sample:courtesy-judge"
    post(server, f"/v1/agents/{agent}/evaluate", 200, files={k: (None, v) for k, v in job.items()})
    server.sql(
        """INSERT INTO workflows_suggestion
            (id, workspace_id, created_at, name, description, session_ids, size, is_rejected)
            SELECT gen_random_uuid(), workspace_id, now(), 'Like ' || id, '', ARRAY[id], 1, false
            FROM traces_session WHERE workspace_id = %s AND source = 'real' LIMIT 20""",
        workspace_id,
    )
    return workspace_id


@pytest.mark.timeout(3600 if EXAMPLES else 400)
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(server, sample):
    fuzzer = Fuzzer(
        server,
        sample,
        seed=int(os.environ.get("FUZZ_SEED", "1")),
        examples=EXAMPLES or 4,
        phases=["coverage", "fuzzing"] if EXAMPLES else ["fuzzing"],
    )
    writes = ["POST", "PUT", "PATCH"]
    fuzzer.run("/api/v1/evals", ["GET"])
    fuzzer.run("/api/v1/feedback", writes)
    fuzzer.run("/api/v1/manage", writes)
    fuzzer.run("/v1", ["GET", *writes])
    if EXAMPLES:
        fuzzer.run("/api/v1/evals", ["GET"])  # Now of what the generated writes stored.
    for document in ("/api/v1/manage", "/v1"):
        fuzzer.run(document, ["DELETE"])

    refused = sorted(name for name, seen in fuzzer.statuses.items() if not seen & {200, 201})
    print(f"{fuzzer.requests} requests to {len(fuzzer.statuses)} operations. Never 2xx: {refused}")
    report = "\n\n".join(f"{where}: {fault}" for where, fault in fuzzer.faults.items())
    assert not fuzzer.faults, f"{report}\n\n{server.log[-20_000:]}"
    assert len(refused) < len(fuzzer.statuses) / 4, refused
