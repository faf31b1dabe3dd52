import json

from playwright.sync_api import expect

from tests.support.live import PASSWORD, wait_for
from tests.support.otlp import AN_HOUR_AGO, chat, request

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
    said = [each.format(it) for key in ASKED for each in ASKED[key] for it in FILLERS[key]]
    for trace, text in enumerate(said, 1):
        spans = chat(text, "Let me see.", trace=trace, at=AN_HOUR_AGO - trace % 24 * trace * 1500)
        if text == FAILED:
            spans[0]["status"] = {"code": 2, "message": "Timed out"}
        yield from spans


def invited_analyst(visit):
    owner, analyst = visit(), visit()
    page = owner.sign_in(OWNER)
    page.goto(page.url + "settings/access/")
    page.get_by_role("switch", name="Evals access for Analyst").click()
    expect(page.get_by_text("Saved: Evals access is on for Analyst.")).to_be_visible()
    page.get_by_label("Email addresses").fill("workflows-analyst@example.com")
    page.get_by_label("Role", exact=True).select_option(label="Analyst")
    owner.press("Invite")
    analyst.page.goto(page.locator(".snippet pre").inner_text())
    analyst.page.get_by_label("Password").fill(PASSWORD)
    analyst.press("Create account")
    return analyst


def test_an_analyst_accepts_a_suggestion_and_adds_a_failing_chat_to_a_dataset(visit, live):
    made = live.bootstrap(OWNER, "--org", "Analysts")
    own = {"CONTEXT_API_KEY": made["apiKey"], "CONTEXT_ORG_ID": made["orgId"]}

    def evals(*arguments, **options):
        return live.evals(*arguments, **own, **options)

    evals("traces", "import", "-", stdin=json.dumps(request(list(chats()))))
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

    analyst.follow("Traces", exact=True)
    page.get_by_text("Workflow ▾").click()
    analyst.follow("Refunds")
    expect(page.get_by_text("Workflow is Refunds")).to_be_visible()
    expect(page.locator("tbody")).not_to_contain_text("flight")
    analyst.follow("With errors")
    analyst.follow(FAILED)
    page.get_by_text("Workflows ▾").click()
    expect(page.get_by_role("button", name="Take out of Refunds")).to_be_visible()
    analyst.check_page("trace-workflows")
    analyst.follow("Add to dataset")
    page.get_by_label("Its name").fill("Bad refunds")
    analyst.press("Add to the draft")
    expect(page.locator("tbody")).to_contain_text(FAILED)

    analyst.follow("Refunds", exact=True)
    expect(page.get_by_role("link", name="Bad refunds")).to_be_visible()
    analyst.check_page("workflow")
    analyst.follow("Edit", exact=True)
    analyst.check_page("workflow-form")
    analyst.follow("Workflows")
    analyst.check_page("workflows")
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
    assert (built["taskCount"], built["failures"]) == (5, 1)
    assert evals("datasets", "update", built["id"], "--workflow")["workflows"] == []
    assert [
        each["name"] for each in evals("datasets", "list", "--workflow", "Refunds")["items"]
    ] == ["Bad refunds"]
    assert evals("benchmark", "list", "--workflow", "Refunds") == []
    page.goto(page.url.partition("workflows/")[0] + "datasets/?workflow=Refunds")
    analyst.check_page("datasets-by-workflow")
