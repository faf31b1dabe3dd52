from playwright.sync_api import expect

from tests.browser.team import create_key, invite, join, open_access, send_traces, start_workspace
from tests.support.otlp import chat

REVIEWER = "reviewer@example.com"
QUESTIONS = [
    ("yes_no", "Is the amount right?", {}),
    ("scale", "How well does it follow the policy?", {"Steps": "Breaks it\nBends it\nFollows it"}),
    ("many", "What went wrong?", {"Choices": "Wrong amount\nWrong tool\nTone"}),
    ("text", "What should it have said?", {}),
]
GOOD = ("y", "3", "Enter")
CORRECTION = "Sorry, yes: I refunded $18.00."


def chats():
    for n in range(8):
        said = (f"Half of order {n} arrived broken.", "I have refunded **$36.00**.")
        yield from chat(*said, trace=7000 + n, agent_name="returns")


def write_scorecard(lead):
    lead.page.get_by_label("Name", exact=True).fill("Returns")
    for number, (kind, text, options) in enumerate(QUESTIONS, 1):
        if number > 1:
            lead.press("Add question")
        question = lead.page.get_by_role("region", name=f"Question {number}")
        question.get_by_label("Kind").select_option(kind)
        for label, value in {"Text": text, **options}.items():
            question.get_by_label(label, exact=True).fill(value)
        question.get_by_label("Required").set_checked(number < 3)
    question.get_by_label("Holds the corrected answer").check()
    lead.press("Create scorecard")


def fill_a_queue(lead):
    """With no queue and no scorecard yet, each page leads to the next and back."""
    page = lead.page
    lead.follow("Datasets", exact=True)
    lead.follow("New dataset")
    page.get_by_label("Name").fill("Corrected returns")
    lead.press("Create")
    lead.follow("Traces")
    lead.press("Send to review")
    lead.follow("New queue")
    lead.follow("New scorecard")
    write_scorecard(lead)
    page.get_by_label(REVIEWER).check()
    page.get_by_label("Name").fill("Returned goods")
    page.get_by_label("Dataset for corrected answers").select_option(label="Corrected returns")
    lead.check_page("queue-form")
    lead.press("Create queue")
    lead.check_page("send-to-review")
    lead.press("Add to queue")
    expect(page.get_by_text("Added 8 new answers.")).to_be_visible()
    lead.check_page("queue")


def type_keys(page, *keys):
    """Waits for the form to take the keys, and after them for the next answer."""
    expect(page.locator("[data-question]:focus")).to_have_count(1)
    before = page.locator("#scorecard").get_attribute("action")
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator(f"#scorecard[action='{before}']")).to_have_count(0)


def submit_the_last(reviewer, progress):
    page = reviewer.page
    expect(page.locator("[data-question]:focus")).to_have_count(1)
    for key in GOOD:
        page.keyboard.press(key)
    expect(page.get_by_text("Nothing more in this queue waits for you.")).to_be_visible()
    reviewer.follow("Back to your queues")
    expect(page.get_by_role("row", name="Returned goods")).to_contain_text(progress)


def test_a_reviewer_clears_a_queue_by_keyboard(visit, live):
    lead, reviewer = visit(), visit()
    start_workspace(lead, "Quality desk")
    lead.page.locator(".empty", has_text="No traces yet").get_by_role("link", name="a key").click()
    send_traces(live, create_key(lead, "Exporter"), chats())
    open_access(lead)
    page = join(reviewer, *invite(lead, "Reviewer", REVIEWER))
    expect(page.get_by_text("Nothing is assigned to you")).to_be_visible()
    fill_a_queue(lead)

    reviewer.follow("Review")
    expect(page.locator("#waiting")).to_contain_text("8")
    reviewer.check_page("my-reviews")
    page.keyboard.press("r")
    lead.press("Start reviewing")
    expect(page.locator("[data-question]:focus")).to_have_count(1)
    for key in ("n", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("This question needs an answer.")).to_be_visible()
    expect(page.locator("[data-refused]:focus")).to_have_count(1)
    for key in ("2", "1", "3", "t"):
        page.keyboard.press(key)
    with page.expect_response(lambda reply: "18.00" in (reply.request.post_data or "")):
        page.keyboard.type(CORRECTION)
    page.reload()
    expect(page.get_by_role("textbox")).to_have_value(CORRECTION)
    reviewer.check_page("review")
    type_keys(page, "Control+Enter")
    type_keys(page, "p")
    expect(page.get_by_text("What others said")).to_be_visible()
    reviewer.check_page("review-revealed")
    type_keys(page, "s")

    # The lead rates two meanwhile, and is never given the same answer.
    for each in (lead.page, page, page, page):
        type_keys(each, *GOOD)
    type_keys(page, "s")
    submit_the_last(reviewer, "6 of 8 ratings")
    reviewer.follow("Skipped")
    submit_the_last(reviewer, "7 of 8 ratings")
    submit_the_last(lead, "8 of 8 ratings")

    lead.follow("Queues")
    lead.follow("Returned goods")
    expect(lead.page.get_by_text("✓ 1")).to_have_count(8)
    expect(lead.page.get_by_role("row", name=REVIEWER).locator(".number")).to_have_text(["6", "0"])
    lead.follow("Corrected returns")
    expect(lead.page.locator("#task-rows tr")).to_contain_text([CORRECTION])
