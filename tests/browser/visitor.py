import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

from tests.support.live import EMAIL, PASSWORD

# What htmx logs when a newer request replaces one. A failed request logs other words too.
SUPERSEDED = ("htmx:afterRequest", "htmx:sendAbort")


class Visitor:
    def __init__(self, browser, origin, **options):
        self.origin, self.problems = origin, []
        options.setdefault("viewport", {"width": 1440, "height": 900})
        self.context = browser.new_context(base_url=origin, **options)
        self.page = page = self.context.new_page()
        page.set_default_timeout(20_000)
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", self._note_error)
        page.on("request", self._note_other_host)

    def _note_error(self, message):
        if message.type == "error" and not message.text.startswith(SUPERSEDED):
            self.problems.append(message.text)

    def _note_other_host(self, request):
        if not request.url.startswith((self.origin, "data:", "blob:")):
            self.problems.append(request.url)

    def sign_in(self, email=EMAIL):
        self.page.goto("/")
        self.page.get_by_label("Email").fill(email)
        self.page.get_by_label("Password").fill(PASSWORD)
        self.press("Sign in")
        return self.page

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def follow(self, name, exact=False):
        self.page.get_by_role("link", name=name, exact=exact).first.click()

    def open_workspace(self, name):
        self.page.locator(".workspaces summary").click()
        self.follow(name)

    def check_page(self, name):
        """No serious accessibility finding, and no sideways scroll on a phone."""
        page = self.page
        page.wait_for_load_state()
        page.wait_for_function("() => !document.querySelector('[data-chart]:not(.js-plotly-plot)')")
        violations = Axe().run(page).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], name
        size = page.viewport_size
        for width in (390, size["width"]):
            page.set_viewport_size(size | {"width": width})
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder) / f"{name}-{width}.png")
