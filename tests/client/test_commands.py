"""What holds for every command, with no server."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from evals_site.client.commands import COMMANDS
from evals_site.client.commands.describe import shape_name
from evals_site.client.main import build_parser, run
from evals_site.client.watching import _falls_short
from evals_site.openapi import documents

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "cli.md"


def test_every_example_is_a_command_that_parses():
    parser = build_parser()
    for command in COMMANDS:
        example = re.sub(r"\b[A-Z_]*ID\b", "0" * 32, command.example.partition(" > ")[0])
        parsed = parser.parse_args(["evals", *command.name.split(), *shlex.split(example)])
        assert (parsed.command, bool(command.summary)) == (command, True)


def test_the_manual_lists_exactly_the_commands():
    rows = re.findall(
        r"^\| ?`?([a-z ]*)`? \| (`[a-z].*?`) \|.*\|$", MANUAL.read_text(), re.MULTILINE
    )
    listed = {
        f"{family} {each}".strip() for family, names in rows for each in names.split("`")[1::2]
    }
    assert listed == {command.name for command in COMMANDS}


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from evals_site.client import main; main.build_parser(); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"django", "ssl", "urllib.request", "subprocess", "pydantic"}


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({}, "Set CONTEXT_APP_ORIGIN"),
        ({"CONTEXT_APP_ORIGIN": "http://localhost"}, "Set CONTEXT_API_KEY"),
    ],
)
def test_a_missing_variable_gets_one_line(monkeypatch, capsys, variables, said):
    monkeypatch.setattr("os.environ", variables)
    assert run(["evals", "datasets", "get", "Refunds"]) == 2
    out, error = capsys.readouterr()
    assert (out, error.startswith(said), error.count("\n")) == ("", True, 1)


@pytest.mark.parametrize(
    ("status", "reason", "threshold", "falls_short"),
    [
        ("COMPLETED", None, 90, False),
        ("STOPPED", "decided", 90, False),
        ("STOPPED", None, None, True),
        ("STOPPED", "spend_cap", None, True),
        ("FAILED", None, None, True),
        ("RUNNING", None, None, False),
        ("RUNNING", None, 90, True),
    ],
)
def test_only_a_whole_run_meets_a_gate(status, reason, threshold, falls_short):
    found = {"status": status, "stopReason": reason, "threshold": threshold}
    assert _falls_short(found | {"failOnRegression": False}) is falls_short


def test_a_reader_that_leaves_does_not_change_the_exit_code():
    program = (
        "from evals_site.client import command, main\n"
        "miss = command.command('miss', example='')(lambda *_: command.Outcome('x' * 10**6, 1))\n"
        "main.COMMANDS = [miss]\n"
        "main.main()"
    )
    started = [sys.executable, "-c", program, "evals", "miss"]
    with subprocess.Popen(started, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        client.stdout.close()
        assert (client.stderr.read(), client.wait()) == (b"", 1)


def test_describe_needs_no_key_and_no_server(monkeypatch, capsysbinary):
    monkeypatch.delenv("CONTEXT_APP_ORIGIN", raising=False)
    assert run(["evals", "describe", "criteria"]) == 0
    shape = json.loads(capsysbinary.readouterr().out)
    assert shape["required"] == ["definitions"]
    assert set(re.findall(r'"#/definitions/([^"]+)"', json.dumps(shape))) == set(
        shape["definitions"]
    )


def test_no_two_schemas_share_a_shapes_name():
    schemas = {
        name for api in ("evals", "manage") for name in documents()[api]["components"]["schemas"]
    }
    assert len(set(map(shape_name, schemas))) == len(schemas)
