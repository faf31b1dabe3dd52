"""A real instruct model behind a real server: `make test-real-model`."""

import json
import subprocess
from contextlib import suppress

import pytest
import requests

from tests.support.factories import JUDGE
from tests.support.live import LiveServer, free_port, wait_for

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1800)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Egypt": "Cairo",
    "Australia": "Canberra",
    "Burkina Faso": "Ouagadougou",
    "Kazakhstan": "Astana",
    "Belize": "Belmopan",
}


@pytest.fixture
def address():
    port = free_port()
    command = [
        "uv",
        "tool",
        "run",
        "-q",
        "--from",
        "transformers[serving]",
        "--with",
        "torch==2.13.0",
    ]
    command += ["--with", "requests", "transformers", "serve", MODEL, "--dtype", "float32"]

    def is_ready():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health").ok

    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            wait_for(is_ready, 1200, every=1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def test_a_small_model_knows_some_capitals(address, tmp_path):
    (tmp_path / "capitals.csv").write_text(
        "prompt,expected\n"
        + "".join(
            f"What is the capital of {country}?,{city}\n" for country, city in CAPITALS.items()
        )
    )
    names_one = {"name": "Names the capital", "kind": "exact_match", "match": "regex"}
    criteria = [names_one | {"text": "|".join(CAPITALS.values())}, JUDGE]
    (tmp_path / "criteria.json").write_text(json.dumps({"definitions": criteria}))
    with LiveServer(tmp_path, {"OPENAI_BASE_URL": address}) as live:
        live.start()
        live.bootstrap()
        flags = (
            "--model",
            f"openai:{MODEL}",
            "--judge-model",
            f"openai:{MODEL}",
            "--concurrency",
            1,
        )
        run = live.evals("run", "capitals.csv", "--criteria", "criteria.json", *flags)
        attempts = live.evals("runs", "tasks", run["id"])
        tokens = live.sql("SELECT min(input_tokens), min(output_tokens) FROM traces_session")
    for attempt in attempts:
        print(
            attempt["outcome"],
            repr(attempt["answer"]),
            [g["reason"][:120] for g in attempt["grades"]],
        )
    assert (run["status"], run["values"][0]["agentErrors"], run["costUsd"]) == (
        "COMPLETED",
        0,
        None,
    )
    assert attempts[0]["grades"][0]["passed"]
    assert min(tokens[0]) > 0
