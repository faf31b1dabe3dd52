import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.visitor import Visitor

expect.set_options(timeout=20_000)


# Not for the whole session: while Playwright's event loop runs, Django refuses queries.
@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        installed = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
        program = next(filter(None, installed), playwright.chromium.executable_path)
        if not Path(program).exists():
            pytest.skip("Chromium is not installed; `make browser` installs it")
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium, live):
    """Opens a browser of its own for each person. None may meet an error or another host."""
    visitors = []

    def open_browser(**options):
        visitors.append(Visitor(chromium, live.origin, **options))
        return visitors[-1]

    yield open_browser
    for visitor in visitors:
        visitor.context.close()
    assert [problem for visitor in visitors for problem in visitor.problems] == []
