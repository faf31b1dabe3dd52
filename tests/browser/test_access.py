from playwright.sync_api import expect

from tests.support.live import PASSWORD


def test_an_admin_grants_analysts_access_and_takes_it_back(visit, live):
    admin, analyst = visit(), visit()
    page = admin.sign_in()
    admin.open_workspace("Sample shop")
    admin.follow("Settings")
    admin.follow("Access", exact=True)
    page.get_by_label("Email addresses").fill("analyst@example.com")
    page.get_by_label("Role", exact=True).select_option(label="Analyst")
    admin.press("Invite")
    link = page.locator(".snippet pre").inner_text()
    admin.check_page("access")

    theirs = analyst.page
    theirs.goto(link)
    theirs.get_by_label("Password").fill(PASSWORD)
    analyst.check_page("invitation")
    analyst.press("Create account")
    expect(theirs.get_by_text("no Evals access yet")).to_be_visible()
    expect(theirs.get_by_role("link", name="Traces")).to_have_count(0)

    switch = page.get_by_role("switch", name="Evals access for Analyst")
    switch.click()
    expect(page.get_by_text("Saved: Evals access is on for Analyst.")).to_be_visible()
    theirs.reload()
    analyst.follow("Settings")
    theirs.get_by_label("Name", exact=True).fill("Notebook")
    analyst.press("Create key")
    key = theirs.locator("#new-key").inner_text()
    analyst.follow("Traces", exact=True)
    theirs.get_by_text("Agent ▾").click()
    theirs.locator(".menu").get_by_role("link", name="refunds").click()
    expect(theirs.locator("tbody tr").first).to_contain_text("customer-")
    expect(theirs.locator(".chart.js-plotly-plot")).to_be_visible()
    assert live.get("/traces/sessions", key)["totalCount"] > 100

    switch.click()
    expect(page.get_by_text("Saved: Evals access is off for Analyst.")).to_be_visible()
    theirs.get_by_label("Search what was said").fill("broken")
    expect(theirs.get_by_role("alert")).to_have_text("Your role does not allow this.")
    theirs.locator("td.clip a").first.click()
    expect(theirs.locator("h1")).to_have_text("No access")
    refused = live.client("traces", "list", CONTEXT_API_KEY=key)
    assert (refused.returncode, "403" in refused.stderr) == (2, True)
    assert all("403" in problem for problem in analyst.problems)
    analyst.problems.clear()

    for tab in ("Audit log", "API keys", "Deployment"):
        admin.follow(tab)
        admin.check_page(tab.lower().replace(" ", "-"))


def test_the_api_reference_loads_under_the_security_policy(visit):
    page = visit().page
    page.goto("/api/v1/evals/docs")
    expect(page.get_by_text("/traces/sessions").first).to_be_visible()
