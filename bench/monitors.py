"""From a request's last span to its grade, with a judge that takes 500 ms."""

import json
import statistics
import time
from datetime import UTC, datetime

from bench.measuring import fresh_server, print_table
from tests.support.live import wait_for
from tests.support.model_server import ModelServer, Reply, verdict
from tests.support.otlp import chat, request

RATES = (5, 50)  # Requests a second, every one of them graded.
SECONDS = 20
JUDGE = {"name": "Polite", "kind": "llm_judge", "instructions": "Be polite.", "output": "pass_fail"}
MONITOR = {
    "name": "All",
    "passMark": 0.5,
    "judgeModel": "openai:judge",
    "targets": [{"kind": "traces", "samplePercent": 100}],
    "definitions": [JUDGE],
}
GRADED = """SELECT trace_id, graded_at FROM monitors_result JOIN traces_turn turn
    ON turn.id = turn_id WHERE state IN ('passed', 'failed')"""


def _row(models, rate):
    with fresh_server(**models.environment()) as server:
        server.evals("monitors", "create", "--file", "-", stdin=json.dumps(MONITOR))
        sent, began = {}, time.monotonic()
        for number in range(1, rate * SECONDS + 1):
            time.sleep(max(began + number / rate - time.monotonic(), 0))
            sent[number] = datetime.now(UTC)
            body = request(chat(f"Question {number}", trace=number))
            server.http.post(
                f"{server.origin}/v1/traces", json=body, headers={"X-API-Key": server.key}
            ).raise_for_status()
        wait_for(lambda: len(server.sql(GRADED)) == len(sent), every=0.5)
        delays = [(at - sent[trace_id.int]).total_seconds() for trace_id, at in server.sql(GRADED)]
    return [rate, f"{statistics.median(delays):.1f} s", f"{max(delays):.1f} s"]


def measure(with_peers):
    with ModelServer() as models:
        models["judge"] = Reply(verdict(), delay=0.5)
        print_table(
            ["Requests a second", "Median", "Slowest"], (_row(models, each) for each in RATES)
        )
