import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import uvloop

from apps.engine.sandbox import cache, pool
from apps.engine.sandbox.api import (
    Checked,
    Limits,
    SandboxError,
    prepare,
    run_check,
    run_script,
)
from tests.engine.sandbox.calling import MIB, SLEEPS, TASK, check, script
from tests.support.public_data import ROOT


def wait_for(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def child_under(folder):
    children = psutil.Process().children(recursive=True)
    (child,) = [p for p in children if not has_ended(p) and str(folder) in " ".join(p.cmdline())]
    return child


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_nothing_is_left_from_the_call_before(own_pool):
    code = (
        "import math, os, random\n"
        "print(hasattr(math, 'left'), os.listdir('/tmp'), os.listdir(), os.path.exists('/input'))\n"
        "math.left = open('/tmp/left', 'w'); open('left', 'w').write(str(random.random()))"
    )
    first, second = script(code, {"input": {"a": b""}}), script(code)
    assert (first.printed, second.printed) == ("False [] [] True\n", "False [] [] False\n")
    assert first.output_files["left"] != second.output_files["left"]


def test_there_is_no_environment(own_pool, monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET", "1")
    assert script("import os; print(dict(os.environ))").printed == "{}\n"
    assert "SECRET" not in child_under(tmp_path).environ()


def test_there_is_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = script(f"import socket; socket.socket().connect({server.getsockname()})")
        assert "PermissionError" in ran.error
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "code",
    [
        "open('{secret}').read()",
        "open('/tmp/../../secret').read()",
        "import os; os.symlink('../../secret', '/tmp/link'); open('/tmp/link').read()",
        "open('/input/a', 'w')",
        "import os; os.remove('/input/a')",
    ],
)
def test_other_files_are_out_of_reach_and_input_is_read_only(own_pool, tmp_path, code):
    (tmp_path / "secret").write_text("1")
    ran = script(code.format(secret=tmp_path / "secret"), {"input": {"a": b"1"}})
    assert ran.error.splitlines()[-1].startswith(("PermissionError", "FileNotFoundError"))


def test_a_file_name_cannot_leave_its_folder(own_pool, tmp_path):
    for name in ("../../../escaped", f"{tmp_path}/escaped", "a\0", "a" * 300):
        assert "could not be given" in script("", {"input": {name: b""}}).error
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(
    ("code", "limits", "error"),
    [
        ("while True: pass", {"seconds": 0.3}, "time limit of 0.3 s"),
        ("import time; time.sleep(60)", {"seconds": 0.3}, "time limit of 0.3 s"),
        ("bytearray(200 << 20)", {"memory_bytes": 128 * MIB}, "memory limit of 128 MiB"),
        ("x = []\nwhile True: x.append([0] * 50)", {"memory_bytes": 128 * MIB}, "memory limit"),
        ("while True: print('x' * 1000)", {}, "printing limit"),
        ("f = open('a', 'w')\nwhile True: f.write('x' * 9999)", {"scratch_bytes": MIB}, "written"),
        ("for p in 'a', '/tmp/a': open(p, 'w').write('x' * 600)", {"scratch_bytes": 999}, "writ"),
        ("for n in range(10**9): open(f'/tmp/{n}', 'w')", {}, "written files"),
        ("import os\nfor n in range(1, 999): os.mkdir('a/' * n)", {}, "written files"),
        (
            "import tempfile, time\nfiles = [tempfile.TemporaryFile() for _ in range(3)]\n"
            "for file in files: file.write(bytes(500_000))\ntime.sleep(60)",
            {"scratch_bytes": MIB},
            "written files",
        ),
    ],
)
def test_a_limit_ends_that_call_alone(code, limits, error):
    started = time.monotonic()
    ran = script(f"print('Began'); open('new', 'w')\n{code}", {"output": {"old": b"1"}}, **limits)
    assert time.monotonic() - started < 8
    assert error in ran.error
    assert ran.printed.startswith("Began\n")
    assert ran.output_files == {"old": b"1"}
    assert check("return True").value is True


@pytest.mark.parametrize(
    "code",
    [
        "def f(): f()\nf()",
        "import sys; sys.setrecursionlimit(10**8)\ndef f(n): list(map(f, [n]))\nf(0)",
        "import json; json.loads('[' * 10**6)",
    ],
)
def test_deep_recursion_ends_that_call_alone(code):
    assert "recursion" in script(code).error.lower()
    assert check("return True").value is True


def test_an_answer_too_large_for_the_memory_limit_says_so():
    call = run_check("", "x" * 40 * MIB, TASK, {}, Limits(memory_bytes=80 * MIB))
    assert asyncio.run(call) == Checked(None, "The code passed the memory limit of 80 MiB.")


def test_a_stuck_child_is_killed_from_outside(own_pool, monkeypatch, tmp_path):
    monkeypatch.setattr(pool, "GRACE_SECONDS", 0.5)
    script("")
    child = child_under(tmp_path)
    child.send_signal(signal.SIGSTOP)
    assert "time limit" in script("", seconds=0.1).error
    assert has_ended(child)


def test_waiting_for_a_child_is_not_timed(monkeypatch):
    monkeypatch.setattr(pool, "SIZE", 1)
    monkeypatch.setattr(pool, "_pool", pool.Pool())

    async def crowd():
        code = "import time; time.sleep(0.2)"
        return await asyncio.gather(*(run_script(code, {}, Limits(seconds=0.8)) for _ in range(6)))

    with ThreadPoolExecutor(1) as thread:
        assert [ran.error for ran in thread.submit(uvloop.run, crowd()).result()] == [""] * 6


def test_cancelling_a_call_kills_its_child(own_pool, tmp_path):
    async def cancel():
        call = asyncio.create_task(run_script(SLEEPS, {}, Limits(seconds=60)))
        await asyncio.to_thread(wait_for, lambda: any(tmp_path.glob("*/tmp/asleep")))
        child = child_under(tmp_path)
        call.cancel()
        return child

    child = asyncio.run(cancel())
    wait_for(lambda: has_ended(child) and not any(tmp_path.iterdir()))
    assert check("return True").value is True


def test_an_idle_child_ends_and_is_replaced(own_pool, monkeypatch, tmp_path):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.5)
    script("")
    child = child_under(tmp_path)
    wait_for(lambda: has_ended(child) and not any(tmp_path.iterdir()))
    assert check("return True").value is True


def test_a_child_ends_with_its_killed_parent_which_never_imports_wasmtime(tmp_path):
    program = (
        "import asyncio, sys\n"
        "from apps.engine.sandbox.api import Limits, run_script\n"
        "asyncio.run(run_script('', {}))\n"
        "assert not {'wasmtime', 'django'} & set(sys.modules)\n"
        f"asyncio.run(run_script({SLEEPS!r}, {{}}, Limits(seconds=60)))"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, env=environment) as parent:
        try:
            wait_for(lambda: any(tmp_path.glob("*/tmp/asleep")))
            child = child_under(tmp_path)
        finally:
            parent.kill()
    wait_for(lambda: has_ended(child) and not any(tmp_path.iterdir()))


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """An empty cache, with a build that only links to the real component."""
    real, made = cache.compiled_component(), []

    def build(path):
        made.append(path)
        time.sleep(0.1)
        path.symlink_to(real)

    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(cache, "_build", build)
    return made


def test_callers_at_once_share_one_build(builds):
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: prepare(), range(3)))
    assert len(builds) == 1


def test_a_damaged_build_is_replaced(own_pool, builds):
    path = cache.compiled_component()
    path.unlink()
    path.write_bytes(b"Damaged")
    assert check("return True").value is True
    assert len(builds) == 2


def test_a_failed_build_says_why_and_caches_nothing(own_pool, monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(cache, "GUEST_LIBRARIES", ("not_installed",))
    with pytest.raises(SandboxError, match="not_installed"):
        check("return True")
    assert [path.name for path in Path(tmp_path, "sandbox").iterdir()] == ["lock"]
