"""The benchmark kit: a stand-in model server, a span generator and the peers' harness."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.public_data import FOLDER

KIT = Path(os.environ.get("BENCH_KIT") or FOLDER.parent / "bench")


def command(script, *arguments):
    if not (KIT / "peers.py").exists():
        sys.exit("The benchmark kit is missing. Set BENCH_KIT to its folder.")
    python = os.environ.get("BENCH_PYTHON", "3.12")
    return [
        "uv",
        "run",
        "-q",
        "--no-project",
        "--python",
        python,
        KIT / script,
        *map(str, arguments),
    ]


def report_of(script, *arguments):
    return json.loads(subprocess.check_output(command(script, *arguments)))


@contextmanager
def model_server(latency_ms):
    started = command(
        Path(__file__).with_name("judging_server.py"), KIT, "--latency-ms", latency_ms
    )
    with subprocess.Popen(started, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
