"""From a first start to a first verdict, by the README alone."""

import re
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.visitor import Visitor
from tests.support.live import EMAIL, PASSWORD, PROGRAMS, LiveServer
from tests.support.model_server import add_up

README = Path(__file__).resolve().parents[2] / "README.md"


def test_the_readme_leads_to_a_run_outside_the_sample(tmp_path, chromium, models):
    models["gpt-4o"] = models["gpt-4o-mini"] = add_up
    _, commands = re.findall(r"```sh\n(.*?)```", README.read_text(), re.DOTALL)
    (tmp_path / ".venv").symlink_to(PROGRAMS.parent)
    with LiveServer(tmp_path, models.environment()) as server:
        server.start("--demo")
        owner = Visitor(chromium, server.origin)
        page = owner.page
        page.goto(re.search(r"http\S+/setup/\S+", server.log)[0])
        for label, value in {"Organization": "Shop", "Email": EMAIL, "Password": PASSWORD}.items():
            page.get_by_label(label).fill(value)
        owner.press("Create account")
        expect(page.get_by_text("This is a sample workspace.")).to_be_visible()

        owner.follow("Settings")
        owner.follow("API keys")
        page.get_by_label("Name", exact=True).fill("Mine")
        page.get_by_label("Change evals").check()
        owner.press("Create key")
        script = f"{page.locator('.snippet pre').inner_text()}\n{commands}"
        done = subprocess.run(
            ["/bin/sh", "-ec", script], cwd=tmp_path, env={}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

        page.goto(re.search(r"http\S+", done.stderr)[0])
        expect(page.get_by_text("can't be told from").first).to_be_visible()
        expect(page.get_by_text("This is a sample workspace.")).to_have_count(0)
        owner.context.close()
    assert owner.problems == []
