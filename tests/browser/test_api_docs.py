import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize("base", ["/api/v1/manage", "/api/v1/feedback", "/v1"])
def test_a_reference_loads_with_no_key_and_no_other_host(visit, base):
    page = visit().page
    page.goto(f"{base}/docs")
    page.locator(".opblock-post .opblock-summary-control").first.click()
    expect(page.get_by_text("The key is over its rate for this minute")).to_be_visible()
    expect(page.locator(".errors-wrapper")).to_have_count(0)


def test_a_read_can_be_tried_from_the_reference(visit, live):
    visitor = visit()
    page = visitor.page
    page.goto("/api/v1/evals/docs")
    visitor.press("Authorize")
    form = page.locator(".auth-container").filter(has_text="X-API-Key")
    form.get_by_role("textbox").fill(live.key)
    form.get_by_role("button", name="Apply credentials").click()
    form.get_by_role("button", name="Close").click()
    page.get_by_text("List trace sessions").click()
    visitor.press("Try it out")
    visitor.press("Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"readSource": "primary"')
