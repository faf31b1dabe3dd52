import json

from playwright.sync_api import expect

from tests.support.otlp import chat, request


def test_an_analyst_finds_a_failing_chat_and_reads_its_calls(visit):
    analyst = visit(timezone_id="Asia/Kolkata")
    page = analyst.sign_in()
    analyst.open_workspace("Sample shop")
    analyst.check_page("overview")
    analyst.follow("Traces", exact=True)
    analyst.follow("With errors")
    page.get_by_text("Agent ▾").click()
    page.locator(".menu").get_by_role("link", name="refunds").click()
    page.get_by_label("Search what was said").fill("broken")
    page.wait_for_url("**q=broken**")
    expect(page.locator(".chart.js-plotly-plot")).to_be_visible()
    analyst.check_page("traces")
    page.get_by_text("Save view").click()
    page.get_by_label("The view's name").fill("Broken and failed")
    analyst.press("Save these filters")
    expect(page.locator("a.chip[aria-current]")).to_have_text("Broken and failed")

    page.locator("td.clip a").first.click()
    expect(page.locator("#call")).to_contain_text("The order service timed out")
    page.locator(".timeline tbody tr").last.locator(".track").click()
    page.locator("#call").get_by_role("link", name="Cost").click()
    expect(page.locator("#call")).to_contain_text("Input, read from cache")
    page.reload()
    expect(page.locator("#call")).to_contain_text("Input, read from cache")
    analyst.check_page("trace")
    first = page.locator("h1").inner_text()
    page.keyboard.press("j")
    expect(page.locator("h1")).not_to_have_text(first)


def test_the_cost_page_splits_exports_and_opens_its_rows(visit):
    analyst = visit()
    page = analyst.sign_in()
    analyst.open_workspace("Sample shop")
    analyst.follow("Traces", exact=True)
    analyst.follow("Cost", exact=True)
    page.get_by_label("Split by").select_option("metadata.plan")
    expect(page.get_by_role("link", name="member")).to_be_visible()
    analyst.check_page("cost")
    expect(page.locator("[data-chart=spend]")).to_contain_text("1.5.0")
    with page.expect_download() as download:
        analyst.follow("Export CSV")
    assert ",member," in download.value.path().read_text()
    page.locator("[data-chart=spend] .bars .point").nth(25).click(force=True)
    expect(page.get_by_text("plan is guest")).to_be_visible()
    page.get_by_label("Tick every row").check()
    expect(page.get_by_text("ticked:")).to_be_visible()


def test_an_admin_imports_a_file_and_prices_its_model(visit):
    admin = visit()
    page = admin.sign_in()
    admin.follow("Traces", exact=True)
    admin.follow("Import", exact=True)
    content = json.dumps(request(chat("From a file", trace=601, model="homemade-1"))).encode()
    page.set_input_files(
        "input[type=file]", {"name": "t.json", "mimeType": "text/plain", "buffer": content}
    )
    admin.follow("Continue")
    trace = page.url
    admin.follow("Set prices")
    page.get_by_role("row", name="homemade-1").get_by_role("link").click()
    page.get_by_label("Input").fill("10000")
    page.get_by_label("Output").fill("0")
    admin.press("Save price")
    admin.check_page("prices")
    admin.press("Reprice")
    expect(page.get_by_text("changed.")).to_be_visible()
    page.goto(trace)
    expect(page.locator(".stats")).to_contain_text("$1.00")
    admin.follow("Settings")
    admin.follow("Tracing")
    admin.check_page("tracing")
