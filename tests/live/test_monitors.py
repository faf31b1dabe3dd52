import json
import re

from tests.support.factories import JUDGE
from tests.support.live import LiveServer, wait_for
from tests.support.model_server import Reply, verdict
from tests.support.otlp import chat, request

MONITOR = {
    "name": "A quarter",
    "passMark": 0.5,
    "targets": [{"kind": "traces", "samplePercent": 25}],
    "definitions": [JUDGE | {"model": "openai:judge"}],
}
SPANS = [span for n in range(1, 801) for span in chat(f"Question {n}.", trace=n)]


def test_a_replay_grades_the_same_requests_once_each_across_a_kill(tmp_path, models):
    models["judge"] = Reply(verdict(), delay=0.5)

    def grade_all(key, kill):
        made = server.evals(
            "monitors",
            "create",
            "--file",
            "-",
            stdin=json.dumps(MONITOR),
            CONTEXT_API_KEY=key,
            CONTEXT_ORG_ID="",
        )
        for spans in (SPANS[::2], SPANS[1::2], SPANS):  # Roots late, and then all of it again.
            server.http.post(
                f"{server.origin}/v1/traces", json=request(spans), headers={"X-API-Key": key}
            ).raise_for_status()
        if kill:
            wait_for(lambda: len(models.requests) > 100, every=0.01)
            server.kill("evals_site.celery")
        wait_for(lambda: server.sql(IS_DONE) == [(True,)], every=0.3)
        results = server.evals(
            "results", f"monitor:{made['id']}", CONTEXT_API_KEY=key, CONTEXT_ORG_ID=""
        )
        graded = [each for (each,) in server.sql(GRADED, made["id"])]
        assert (results["graded"], results["passed"], results["errors"]) == (
            len(graded),
            len(graded),
            0,
        )
        asked = [re.search(r"Question (\d+)", each.prompt)[1] for each in models.requests]
        models.requests.clear()
        return graded, asked

    with LiveServer(tmp_path, models.environment()) as server:
        server.start()
        calm, asked = grade_all(server.bootstrap()["apiKey"], kill=False)
        assert 165 < len(calm) == len(asked) == len(set(asked)) < 235
        other = server.bootstrap("other@example.com", "--org", "Other")
        server.sql("UPDATE accounts_organization SET uses_environment_providers = true")
        stormy, again = grade_all(other["apiKey"], kill=True)
        assert (stormy, set(again)) == (calm, set(asked))
        assert len(again) - len(asked) <= 64  # Those under way at the kill.


IS_DONE = """SELECT NOT EXISTS (SELECT FROM traces_unfinished)
    AND NOT EXISTS (SELECT FROM monitors_result WHERE state = 'waiting')"""
GRADED = """SELECT trace_id FROM monitors_result JOIN traces_turn turn ON turn.id = turn_id
    WHERE monitor_id = %s ORDER BY 1"""
