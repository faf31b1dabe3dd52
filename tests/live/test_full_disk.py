import itertools
import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.support.live import LiveServer, wait_for
from tests.support.otlp import chat, request

MIB = 1024**2


@pytest.fixture
def server(tmp_path):
    (disk := tmp_path / "data").mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=200m,mode=700", "tmpfs", disk]
    if subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("this user may not mount a small disk")
    try:
        with LiveServer(tmp_path) as server:
            server.start()
            server.bootstrap()
            yield server
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_gives_clear_errors_and_loses_nothing_acknowledged(server):
    numbers, acknowledged, ballast = itertools.count(1), [], server.data_dir / "ballast"

    def send():
        body = request(chat(os.urandom(300_000).hex(), trace=(trace := next(numbers))))
        key = {"X-API-Key": server.key}
        reply = server.http.post(f"{server.origin}/v1/traces", json=body, headers=key)
        acknowledged.extend([trace] * reply.ok)
        return reply

    def fill(leaving):
        with ballast.open("ab", buffering=0) as file, suppress(OSError):
            file.write(bytes(shutil.disk_usage(ballast).free - leaving))

    fill(leaving=28 * MIB)
    refused = next(reply for _ in range(200) if not (reply := send()).ok)
    assert acknowledged
    assert (refused.status_code, "disk is full" in refused.text) == (503, True)
    importing = server.client("datasets", "import", "-", "--name", "A", stdin="prompt\nHi\n")
    assert (importing.returncode, "disk is full" in importing.stderr) == (2, True)
    assert server.get("/traces/sessions")["totalCount"] == len(acknowledged)

    fill(leaving=0)  # By some other program, and then the database dies too.
    server.kill("postgres")
    assert send().status_code == 503
    ballast.unlink()
    wait_for(lambda: send().ok, every=0.5)
    stored = server.sql("SELECT trace_id FROM traces_turn ORDER BY 1")
    assert [trace_id.int for (trace_id,) in stored] == acknowledged
