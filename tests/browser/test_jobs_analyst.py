import csv
from decimal import Decimal

from playwright.sync_api import expect

from tests.browser.team import invite, join, open_access, send_traces
from tests.support.live import wait_for
from tests.support.otlp import AN_HOUR_AGO, chat

OWNER = "workflows@example.com"
THINGS = ("jacket", "kettle", "lamp", "rug", "phone case", "backpack")
ASKED = {
    "refund": (
        "I want a refund for the {} I returned",
        "When will I get my money back for the {}?",
        "Please refund my payment for the {}",
        "My refund for the {} has not arrived",
    ),
    "password": (
        "I forgot my password and cannot log in on my {}",
        "How do I reset my account password from my {}?",
        "The password reset link fails on my {}",
        "I am locked out of my account on the {}, I need a new password",
    ),
    "flight": (
        "Book me a flight to {} next week",
        "What flights go to {} on Friday?",
        "I need a plane ticket to {}",
        "Find a cheap flight to {}",
    ),
}
FILLERS = {
    "refund": THINGS,
    "password": ("laptop", "tablet", "phone", "desktop", "iPad", "work computer"),
    "flight": ("Lisbon", "Oslo", "Nairobi", "Lima", "Osaka", "Denver"),
}
FAILED = "My refund for the lamp has not arrived"


def chats():
    """24 of each kind. Passwords use the dear model, and two of them fail. Six refunds fail."""
    said = [(key, each.format(it)) for key in ASKED for each in ASKED[key] for it in FILLERS[key]]
    for trace, (key, text) in enumerate(said, 1):
        model = "gpt-4o" if key == "password" else "gpt-4o-mini"
        at = AN_HOUR_AGO - trace % 24 * trace * 900
        spans = chat(text, "Let me see.", trace=trace, at=at, model=model)
        if "has not arrived" in text or ("link fails" in text and "top" in text):
            spans[0]["status"] = {"code": 2, "message": "Timed out"}
        yield from spans


def invited_analyst(visit):
    owner, analyst = visit(), visit()
    page = owner.sign_in(OWNER)
    open_access(owner)
    page.get_by_role("switch", name="Evals access for Analyst").click()
    expect(page.get_by_text("Saved: Evals access is on for Analyst.")).to_be_visible()
    join(analyst, *invite(owner, "Analyst", "workflows-analyst@example.com"))
    return analyst


def exported(analyst):
    page = analyst.page
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def find_the_dearest_and_the_worst(analyst):
    """100 tokens in and 10 out cost $0.00035 with gpt-4o, and $0.000021 with gpt-4o-mini."""
    page = analyst.page
    top = page.locator("tbody tr").first
    analyst.follow("Cost", exact=True)
    expect(top).to_contain_text("Passwords")
    expect(top).to_contain_text("$0.0084")
    analyst.follow("Errors", exact=True)
    expect(top).to_contain_text("Refunds")
    expect(top).to_contain_text("25.0%")
    analyst.check_page("workflows")
    assert [
        (row["name"], row["chats"], Decimal(row["cost_usd"]), float(row["error_rate"]))
        for row in exported(analyst)
    ] == [
        ("Refunds", "24", Decimal("0.000504"), 0.25),
        ("Passwords", "24", Decimal("0.0084"), 0.0833),
        ("Unclassified", "24", Decimal("0.000504"), 0),
    ]

    analyst.follow("Passwords", exact=True)
    analyst.follow("$0.0084")
    days = exported(analyst)
    assert sum(Decimal(row["cost_usd"] or 0) for row in days) == Decimal("0.0084")
    assert [sum(int(row[name]) for row in days) for name in ("requests", "failed")] == [24, 2]

    analyst.follow("Traces", exact=True)
    page.get_by_text("Workflow ▾").click()
    analyst.follow("Refunds")
    analyst.follow("With errors")
    expect(page.get_by_role("heading", name="6 sessions")).to_be_visible()
    assert sorted((row["title"], row["workflows"]) for row in exported(analyst)) == sorted(
        (ASKED["refund"][-1].format(each), "Refunds") for each in THINGS
    )


def test_an_analyst_finds_and_exports_the_dearest_workflow_and_the_worst(visit, live):
    made = live.bootstrap(OWNER, "--org", "Analysts")
    own = {"CONTEXT_API_KEY": made["apiKey"], "CONTEXT_ORG_ID": made["orgId"]}

    def evals(*arguments, **options):
        return live.evals(*arguments, **own, **options)

    send_traces(live, made["apiKey"], chats())
    assert len(evals("workflows", "discover", "--no-judge")) >= 3

    analyst = invited_analyst(visit)
    page = analyst.page
    analyst.follow("Workflows")
    analyst.follow("Find them in your chats")
    analyst.press("Find suggestions")
    analyst.follow("Continue")
    analyst.check_page("workflow-suggestions")
    for word, name in (("refund", "Refunds"), ("password", "Passwords")):
        card = page.locator(".suggestions section", has_text=word).first
        card.get_by_label("Its name").fill(name)
        card.get_by_role("button", name="Accept").click()
        expect(page.get_by_text(f"{name} is a workflow now.")).to_be_visible()
    wait_for(lambda: not live.get("/workflows/filing", made["apiKey"])["walk"])
    analyst.follow("Taxonomy")
    find_the_dearest_and_the_worst(analyst)

    analyst.follow(FAILED)
    page.get_by_text("Workflows ▾").click()
    expect(page.get_by_role("button", name="Take out of Refunds")).to_be_visible()
    analyst.check_page("trace-workflows")
    analyst.follow("Add to dataset")
    page.get_by_label("Its name").fill("Bad refunds")
    analyst.check_page("add-to-dataset")
    analyst.press("Add to the draft")
    expect(page.locator("#unsaved")).to_contain_text("Someone whose role may change and run")
    expect(page.locator("tbody")).to_contain_text(FAILED)

    analyst.follow("Refunds", exact=True)
    expect(page.get_by_role("link", name="Bad refunds")).to_be_visible()
    analyst.check_page("workflow")
    analyst.follow("Edit", exact=True)
    analyst.check_page("workflow-form")
    analyst.follow("Workflows")
    tabs = page.get_by_role("navigation", name="Workflows")
    tabs.get_by_text("Review").click()
    for key, result in (("y", "1 of 1"), ("n", "0 of 1")):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.get_by_text(result)).to_be_visible()
    analyst.check_page("workflow-review")
    tabs.get_by_text("Unclassified").click()
    page.get_by_role("row", name="Book me a flight to Oslo").get_by_role("checkbox").check()
    analyst.check_page("workflow-unclassified")
    analyst.press("New workflow from these")
    page.get_by_label("Name").fill("Flights")
    analyst.press("Create workflow")
    expect(page.get_by_role("link", name="Book me a flight to Oslo")).to_be_visible()

    usage = {each["name"]: each for each in evals("workflows", "usage")["items"]}
    built = evals("workflows", "build-dataset", usage["Refunds"]["id"], "--size", "5")
    assert (built["taskCount"], built["failures"]) == (5, 5)
    assert evals("datasets", "update", built["id"], "--workflow")["workflows"] == []
    assert [
        each["name"] for each in evals("datasets", "list", "--workflow", "Refunds")["items"]
    ] == ["Bad refunds"]
    assert evals("benchmark", "list", "--workflow", "Refunds") == []
    analyst.follow("Datasets", exact=True)
    page.get_by_text("Workflow ▾").click()
    analyst.follow("Refunds", exact=True)
    expect(page.get_by_text("Workflow is Refunds")).to_be_visible()
    expect(page.locator("tbody tr")).to_contain_text(["Bad refunds"])
    analyst.check_page("datasets-by-workflow")
