import asyncio
import gzip
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import psutil
import pytest
import uvloop

from apps.engine.sandbox import cache, pool
from apps.engine.sandbox.api import (
    Checked,
    Limits,
    Ran,
    SandboxError,
    prepare,
    run_check,
    run_script,
)
from tests.support.public_data import ROOT, public_file

MIB = 1024 * 1024
TASK = {"prompt": "2+2?", "expected": "4", "context": "", "metadata": {"n": 1}, "tool_calls": []}
SLEEPS = "import time; open('/tmp/asleep', 'w').close(); time.sleep(60)"


@pytest.fixture(scope="module", autouse=True)
def built():
    prepare()


@pytest.fixture
def own_pool(monkeypatch, tmp_path):
    """A pool with no children yet, whose folders are under `tmp_path`."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(pool, "_pool", pool.Pool())


def check(body, folders=None, answer="4"):
    code = "def check(answer, task):\n    " + body.replace("\n", "\n    ")
    return asyncio.run(run_check(code, answer, TASK, folders or {}))


def script(code, folders=None, writes_output=True, **limits):
    call = run_script(code, folders or {}, Limits(**limits), writes_output=writes_output)
    return asyncio.run(call)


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


@pytest.mark.parametrize(
    ("body", "value", "reason"),
    [
        ("return answer == task.expected == task['expected'] == task.get('expected')", True, ""),
        ("return False, 'Too long'", False, "Too long"),
        ("return task.metadata['n'] / 4, 'A quarter'", 0.25, "A quarter"),
        ("return 1", 1.0, ""),
        ("return task.input_files == task.output_files == {}", True, ""),
        ("assert answer == '5', 'Not five'", False, "Not five"),
        ("assert answer == '5'", False, "assert answer == '5'"),
        ("exec('x = 1\\nassert x == 2')", False, "assert x == 2"),
        ("return True, 'a\\0b\\ud800'", True, "a\ufffdb?"),
    ],
)
def test_a_check_gives_a_verdict(body, value, reason):
    checked = check(body)
    assert checked == Checked(value, reason)
    assert type(checked.value) is type(value)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("pass", "check returned None"),
        ("return float('nan')", "check returned nan"),
        ("return 1.5, 'Great'", "check returned (1.5, 'Great')"),
        ("return -1", "check returned -1"),
        ("return 'yes'", "check returned 'yes'"),
        ("import sys; sys.exit(0)", "SystemExit: 0"),
        ("import os; os._exit(0)", "stopped the Python interpreter"),
        ("return task.promt", "task has no 'promt'"),
        ("return (", "SyntaxError"),
        ("import numpy", "No module named 'numpy'"),
        ("import json; json.dumps = lambda _: '[1]'", "could not be read"),
    ],
)
def test_anything_else_is_an_error(body, reason):
    checked = check(body)
    assert checked.value is None
    assert reason in checked.reason


@pytest.mark.parametrize(("code", "reason"), [("x = 1", "must define"), ("assert 0", "assert 0")])
def test_code_that_gives_no_check_is_an_error(code, reason):
    checked = asyncio.run(run_check(code, "", TASK, {}))
    assert checked.value is None
    assert reason in checked.reason


def test_a_traceback_shows_the_users_lines_and_no_harness():
    lines = check("zero = 0\nreturn 1 / zero").reason.splitlines()
    assert [line for line in lines if "File" in line] == ['  File "check.py", line 3, in check']
    assert "    return 1 / zero" in lines
    assert lines[-1] == "ZeroDivisionError: division by zero"


def test_a_check_reads_its_files():
    folders = {"input": {"a/é.txt": "é".encode()}, "expected": {"b": b"2"}, "output": {"c": b"3"}}
    body = (
        "paths = task.input_files['a/é.txt'], task.expected_files['b'], task.output_files['c']\n"
        "return True, ''.join(path.read_text() for path in paths)"
    )
    assert check(body, folders) == Checked(True, "é23")
    assert "PermissionError" in check("task.output_files['c'].write_text('')", folders).reason


def test_a_script_prints_and_leaves_files_even_unclosed_or_after_an_error():
    code = (
        "import os, sys\n"
        "print('one'); print('two', file=sys.stderr); print('three', end='')\n"
        "os.remove('old'); os.mkdir('in'); os.symlink('../kept', 'in/link')\n"
        "file = open('in/new', 'w'); file.write(open('/skills/s/SKILL.md').read())\n"
        "raise ValueError('Late')"
    )
    ran = script(code, {"skills": {"s/SKILL.md": b"Hi"}, "output": {"old": b"", "kept": b"1"}})
    assert ran.printed == "one\ntwo\nthree"
    assert ran.error.endswith("ValueError: Late")
    assert ran.output_files == {"kept": b"1", "in/new": b"Hi"}


def test_only_a_failing_exit_is_a_scripts_error():
    assert script("import sys; sys.exit(0)").error == ""
    assert "SystemExit: 2" in script("import sys; sys.exit(2)").error


def test_a_script_that_does_not_write_output_works_in_tmp():
    code = "import os; open('a', 'w'); print(os.listdir('/tmp')); open('/output/b', 'w')"
    ran = script(code, {"output": {"b": b"1"}}, writes_output=False)
    assert (ran.printed, ran.output_files) == ("['a']\n", {"b": b"1"})
    assert "PermissionError" in ran.error


def test_long_printing_is_cut_visibly():
    ran = script("print('é' * 500)", printed_characters=10)
    assert ran == Ran("é" * 10 + "\n[Cut at 10 characters.]", "", {})


def test_the_standard_library_works_with_its_lazy_parts():
    ran = script("""
import csv, dataclasses, datetime, decimal, difflib, fractions, functools, hashlib, io, json, math
import asyncio, pickle, re, sqlite3, statistics, tempfile, typing, unicodedata, unittest, uuid
import xml.etree.ElementTree as tree, zipfile
from unittest import mock

@dataclasses.dataclass
class Point:
    x: typing.Optional[int]

@functools.cache
def depth(n):
    return n and depth(n - 1) + 1

class Library(unittest.TestCase):
    def test(self):
        assert datetime.datetime.strptime("3 May 2024", "%d %B %Y").month == 5
        assert decimal.Decimal("0.1") * 3 == fractions.Fraction(3, 10)
        assert hashlib.sha256(b"").hexdigest().startswith("e3b0")
        assert tree.fromstring("<a><b>1</b></a>").findtext(".//b") == "1"
        assert unicodedata.name("\\N{EURO SIGN}") == "EURO SIGN"
        assert pickle.loads(pickle.dumps(Point(1))) == Point(1)
        assert sqlite3.connect(":memory:").execute("select 1").fetchone() == (1,)
        assert depth(900) == 900
        assert asyncio.run(asyncio.sleep(0.01, 7)) == 7
        for codec in "cp1252", "utf-16", "utf-8-sig", "shift_jis", "gbk", "idna":
            assert "a".encode(codec).decode(codec) == "a"
        with tempfile.TemporaryFile() as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("a", "b")
            assert zipfile.ZipFile(file).read("a") == b"b"

unittest.main()
""")
    assert ran.error == "", ran.printed
    assert "Ran 1 test" in ran.printed


def test_a_script_writes_a_workbook_that_a_check_reads():
    code = (
        "import csv, openpyxl\n"
        "book = openpyxl.Workbook()\n"
        "for row in csv.reader(open('/input/a.csv')): book.active.append(row)\n"
        "book.save('a.xlsx')"
    )
    files = script(code, {"input": {"a.csv": b"a,b\nc,d"}}).output_files
    assert openpyxl.load_workbook(io.BytesIO(files["a.xlsx"])).active["B2"].value == "d"
    body = (
        "import openpyxl\n"
        "return True, openpyxl.load_workbook(task.output_files['a.xlsx']).active['A2'].value"
    )
    assert check(body, {"output": files}) == Checked(True, "c")


def test_a_check_reads_a_pdf():
    pdf = (
        b"%PDF-1.4\n1 0 obj\n<</Type/Catalog/Pages 2 0 R>>\nendobj\n"
        b"2 0 obj\n<</Type/Pages/Kids[3 0 R]/Count 1>>\nendobj\n"
        b"3 0 obj\n<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources"
        b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>\nendobj\n"
        b"4 0 obj\n<</Length 28>>\nstream\nBT /F 9 Tf (Total 42) Tj ET \nendstream\nendobj\n"
        b"trailer\n<</Root 1 0 R>>\nstartxref\n0\n%%EOF\n"
    )
    body = "import pypdf\nreturn True, pypdf.PdfReader('/input/a.pdf').pages[0].extract_text()"
    assert check(body, {"input": {"a.pdf": pdf}}) == Checked(True, "Total 42")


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


HUMANEVAL_CHECK = """
def check(answer, task):
    names = {}
    exec(task.prompt + answer + "\\n" + task.metadata["test"], names)
    names["check"](names[task.metadata["entry_point"]])
    return True
"""


def grade_humaneval(answer):
    with gzip.open(public_file("humaneval/HumanEval.jsonl.gz")) as file:
        rows = [json.loads(line) for line in file]

    async def grade():
        tasks = [{"prompt": row["prompt"], "metadata": row} for row in rows]
        calls = [run_check(HUMANEVAL_CHECK, answer(task["metadata"]), task, {}) for task in tasks]
        return await asyncio.gather(*calls)

    return asyncio.run(grade())


def test_humanevals_solutions_all_pass():
    assert grade_humaneval(lambda row: row["canonical_solution"]) == [Checked(True, "")] * 164


def test_humaneval_with_empty_bodies_never_passes_or_meets_a_limit():
    results = grade_humaneval(lambda row: "    pass")
    assert not any(checked.value for checked in results)
    # A few of its tests do arithmetic on the None that comes back.
    errors = [checked.reason for checked in results if checked.value is None]
    assert all(reason.splitlines()[-1].startswith("TypeError") for reason in errors)
    assert len(errors) == 5
