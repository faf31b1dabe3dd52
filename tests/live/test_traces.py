import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.live import LiveServer, wait_for
from tests.support.model_server import Reply
from tests.support.otlp import PROTOBUF, as_protobuf, chat, request


def post(server, body):
    headers = {"X-API-Key": server.key, "Content-Type": PROTOBUF}
    return server.http.post(f"{server.origin}/v1/traces", body, headers=headers).status_code


@pytest.mark.parametrize("sdk", ["openinference", "genai", "langfuse"])
def test_a_real_sdk_exports_messages_tokens_and_cost(live, models, sdk):
    used = {"prompt_tokens": 2000, "completion_tokens": 50, "total_tokens": 2050}
    models["gpt-4o-mini"] = Reply(
        "It is 42.", usage=used | {"prompt_tokens_details": {"cached_tokens": 1024}}
    )
    if sdk == "langfuse":
        settings = {
            "LANGFUSE_BASE_URL": live.origin,
            "LANGFUSE_PUBLIC_KEY": "pk",
            "LANGFUSE_SECRET_KEY": live.key,
        }
    else:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": live.origin,
            "OTEL_EXPORTER_OTLP_HEADERS": f"x-api-key={live.key}",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
        }
    program = [sys.executable, Path(__file__).with_name("instrumented_app.py"), sdk, f"by-{sdk}"]
    subprocess.run(program, env=live.environment | settings | {"NO_PROXY": "*"}, check=True)

    (listed,) = live.evals("traces", "list", "--query", f"by-{sdk}")["items"]
    summary = live.evals("traces", "get", listed["id"])
    (turn,) = json.loads((live.folder / summary["file"]).read_text())["turns"]
    assert (turn["input"], turn["output"], turn["userId"]) == (
        "What is 20 + 22?",
        "It is 42.",
        "u-1",
    )
    assert [said["role"] for said in turn["spans"][-1]["input"]] == ["system", "user"]
    assert (listed["modelCalls"], listed["inputTokens"], listed["outputTokens"]) == (1, 2000, 50)
    assert listed["costUsd"] == pytest.approx((976 * 0.15 + 1024 * 0.075 + 50 * 0.6) / 1e6)
    if sdk == "langfuse":
        assert (listed["tags"], listed["metadata"]["plan"]) == (["web"], ["pro"])


def test_a_chunked_body_is_read(live):
    body = as_protobuf(chat(trace=501, session="chunked"))
    assert post(live, iter([body[:40], body[40:]])) == 200
    assert live.get("/traces/sessions", query="chunked")["items"][0]["calls"] == 2


def test_the_client_imports_lists_and_prices_traces(live):
    spans = chat("Imported words", trace=502, agent_name="importer")
    imported = live.evals("traces", "import", "-", stdin=json.dumps(request(spans)))
    chosen = ("--filter", "agent=importer", "cost>0")
    assert [
        each["id"] for each in live.evals("traces", "list", "--all", *chosen)["items"]
    ] == imported["sessionIds"]
    assert live.evals("traces", "cost", *chosen)["items"][0]["costUsd"] == 0.00035
    assert {"id": "importer", "name": "importer"} in live.evals("filter-options")["agents"]
    refused = live.client("traces", "import", "-", stdin="not JSON")
    assert (refused.returncode, "not valid JSON" in refused.stderr) == (2, True)


def test_no_acknowledged_span_is_lost(tmp_path):
    batches = [
        as_protobuf([s for n in range(50) for s in chat(trace=1 + 50 * b + n)]) for b in range(21)
    ]
    with LiveServer(tmp_path) as server:
        server.start()
        server.bootstrap()
        assert post(server, batches[0]) == 200
        with server.without_database():
            assert post(server, batches[1]) == 503
        wait_for(lambda: post(server, batches[1]) == 200)
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda body: post(server, body), batches[2:])) == {200}
        server.kill()
        server.start()
        assert server.get("/traces/calls")["totalCount"] == 1050
        assert (
            sum(day["inputTokens"] for day in server.get("/analytics/series")["items"]) == 105_000
        )
