"""Each peer's figures for traces, measured once in a sitting."""

import json
import subprocess
from contextlib import suppress
from functools import cache

import psutil

from bench import kit
from bench.measuring import summed_pss
from tests.support.live import wait_for

SPANS = 20_000
NAMES = {"mlflow": "MLflow", "phoenix": "Phoenix"}


@cache
def ingest(peer):
    """The harness's report, and the server's summed PSS just before the first span."""
    command = kit.command("peers.py", "ingest", peer, "--db", "postgres", "--spans", SPANS)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as harness:
        wait_for(lambda: _running(harness, "otlp_load.py") or harness.poll() is not None, 900, 0.2)
        servers = _running(harness, f"/{peer}/bin/")
        idle = summed_pss({each for one in servers for each in (one, *one.children(True))})
        return json.load(harness.stdout) | {"idle_pss": idle}


def _running(harness, named):
    found = []
    for process in psutil.Process(harness.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if named in " ".join(process.cmdline()) else []
    return found


def best_read(name):
    """The quicker peer, and its milliseconds."""
    ms, peer = min((ingest(peer)["reads"][name]["median_ms"], peer) for peer in NAMES)
    return NAMES[peer], ms


def second_start(peer):
    flags = ("--db", "postgres", "--spans", 512)
    return kit.report_of("peers.py", "crash", peer, *flags)["restart_s"]
