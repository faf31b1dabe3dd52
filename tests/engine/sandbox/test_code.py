import asyncio
import gzip
import io
import json

import openpyxl
import pytest

from apps.engine.sandbox.api import (
    Checked,
    Ran,
    run_check,
)
from tests.engine.sandbox.calling import TASK, check, script
from tests.support.public_data import public_file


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
