"""The product as people install it: outside the checkout, with only its own dependencies."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.live import LiveServer
from tests.support.model_server import add_up

PROJECT = Path(__file__).parents[2]
UV = shutil.which("uv") or PROJECT / ".tools/bin/uv"


def uv(*arguments):
    subprocess.run([UV, "--quiet", *arguments], check=True)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, PROJECT)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{PROJECT.as_uri()}"


BY_HAND = pytest.mark.skipif("INSTALL_FROM_GIT" not in os.environ, reason="set INSTALL_FROM_GIT")


@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=BY_HAND)])
def test_it_installs_and_runs_on_a_machine_with_no_postgresql(source, tmp_path, models):
    models["right"], home = add_up, tmp_path / "environment"
    uv("venv", "--python", sys._base_executable, home)
    locked = ("--constraints", PROJECT / "requirements.lock")
    uv("pip", "install", "--python", home, *locked, source(tmp_path))
    environment = models.environment() | {
        "EVALS_POSTGRES": "conda-forge",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    with LiveServer(tmp_path, environment, programs=home / "bin") as server:
        server.start(from_nothing=True)
        server.bootstrap()
        assert "postgresql-17" in server.processes("postgres")[0].exe()
        (tmp_path / "sums.csv").write_text("prompt,expected\n1 + 2,3\n2 + 2,5\n")
        run = server.evals("run", "sums.csv", "--model", "openai:right")
        assert run["values"][0]["passRate"] == 0.5
        for path in ("accounts/login/", "static/evals.css", "static/plotly/plotly.min.js"):
            assert server.http.get(f"{server.origin}/{path}").status_code == 200, path
        assert server.manage("backup", "backup.zip").returncode == 0


def test_the_wheel_holds_every_file_of_the_source(tmp_path):
    listed = subprocess.check_output(
        ["git", "ls-files", "apps", "evals_site", "static", "templates"], cwd=PROJECT, text=True
    )
    held = {
        name.removeprefix("evals_site/") for name in zipfile.ZipFile(wheel(tmp_path)).namelist()
    }
    assert {name.removeprefix("evals_site/") for name in listed.split()} <= held
