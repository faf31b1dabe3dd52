from playwright.sync_api import expect

from tests.browser.team import create_key, invite, join, open_access, send_traces, start_workspace
from tests.support.live import PASSWORD
from tests.support.otlp import chat

SUMS = "prompt,expected\n" + "".join(f"What is {n} + 2?,{n + 2}\n" for n in range(10))


def set_up_a_capped_provider(admin, models):
    """A call costs 10 cents, and the cap is 35."""
    page = admin.page
    admin.follow("Providers")
    admin.follow("Add provider")
    page.get_by_label("Kind").select_option("compatible")
    page.get_by_label("Name").fill("lab")
    page.get_by_label("Address").fill(f"{models.url}/v1")
    page.get_by_label("Key").fill("sk-of-the-lab")
    admin.check_page("provider-form")
    admin.press("Save provider")
    page.get_by_label("A model of lab").fill("lab-1")
    page.get_by_label("A model of lab").press("Enter")
    expect(page.get_by_text("✓ It answered")).to_be_visible()
    assert models.requests[-1].headers["authorization"] == "Bearer sk-of-the-lab"

    admin.follow("set a monthly spend cap")
    page.get_by_label("Cap for each month").fill("0.35")
    admin.press("Save cap")
    expect(page.locator("#monthly-cap")).to_contain_text("of $0.35 this month")
    page.get_by_role("row", name="lab-1").get_by_role("link", name="Set a price").click()
    page.get_by_label("Input").fill("0")
    page.get_by_label("Output").fill("10000")
    admin.press("Save price")


def switch(admin, role, state):
    admin.page.get_by_role("switch", name=f"Evals access for {role}").click()
    expect(admin.page.get_by_text(f"Saved: Evals access is {state} for {role}.")).to_be_visible()


def test_an_admin_sets_up_a_team_and_grants_and_withdraws_its_access(visit, live, models):
    models["lab-1"] = models.programs["right"]
    admin, member, analyst = visit(), visit(), visit()
    page = start_workspace(admin, "Lab")
    admin.follow("Settings")
    set_up_a_capped_provider(admin, models)
    open_access(admin)
    link, _ = invite(admin, "Member", "member@example.com", "latecomer@example.com")
    expect(page.get_by_text("Member has no Evals access.")).to_be_visible()
    admin.check_page("access")
    member.page.goto(link)
    member.page.get_by_label("Password").fill(PASSWORD)
    member.check_page("invitation")
    member.press("Create account")
    theirs = join(analyst, *invite(admin, "Analyst", "analyst@example.com"))
    for each in (member.page, theirs):
        expect(each.get_by_text("no Evals access yet")).to_be_visible()
        expect(each.get_by_role("link", name="Traces")).to_have_count(0)

    switch(admin, "Member", "on")
    member.page.reload()
    member.follow("a key")
    member.page.get_by_label("Send traces").check()
    key = create_key(member, "Laptop")
    send_traces(live, key, chat("My mug is broken", trace=9500))
    flags = ("--name", "Sums", "--model", "lab:lab-1", "--max-output-tokens", 10)
    run = live.evals("run", "-", *flags, stdin=SUMS, CONTEXT_API_KEY=key, exit_code=1)
    assert (run["stopReason"], len(models.asked("lab-1"))) == ("spend_cap", 1 + 3)
    theirs.reload()
    expect(theirs.get_by_text("no Evals access yet")).to_be_visible()

    switch(admin, "Analyst", "on")
    switch(admin, "Member", "off")
    refused = live.client("datasets", "list", CONTEXT_API_KEY=key)
    assert (refused.returncode, "403" in refused.stderr) == (2, True)
    theirs.reload()
    analyst.follow("Traces", exact=True)
    expect(theirs.locator("tbody tr")).to_contain_text(["My mug is broken"])
    expect(theirs.locator(".chart.js-plotly-plot")).to_be_visible()

    switch(admin, "Analyst", "off")
    theirs.get_by_label("Search what was said").fill("broken")
    expect(theirs.get_by_role("alert")).to_have_text("Your role does not allow this.")
    analyst.follow("My mug is broken")
    expect(theirs.locator("h1")).to_have_text("No access")
    assert all("403" in problem for problem in analyst.problems)
    analyst.problems.clear()

    admin.follow("Prices")
    expect(page.locator("#monthly-cap")).to_contain_text("Lab has spent $0.30 of $0.35")
    for tab in ("Audit log", "API keys", "Deployment"):
        admin.follow(tab)
        admin.check_page(tab.lower().replace(" ", "-"))
