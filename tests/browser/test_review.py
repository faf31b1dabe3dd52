import json

from playwright.sync_api import expect

from tests.support.live import EMAIL, PASSWORD
from tests.support.otlp import chat, request

STEPS = ["Invents a rule", "Breaks a rule that costs money", "Bends a rule", "Follows it"]
QUESTIONS = [
    {"kind": "yes_no", "text": "Is the amount right?"},
    {
        "kind": "scale",
        "text": "How well does it follow the policy?",
        "options": [{"label": each} for each in STEPS],
    },
    {
        "kind": "many",
        "text": "What went wrong?",
        "required": False,
        "options": [{"label": each} for each in ("Wrong amount", "Wrong tool", "Tone")],
    },
    {"kind": "text", "text": "What should it have said?", "required": False, "isCorrection": True},
]
SECOND = "second-reviewer@example.com"


def invite_reviewer(admin, guest):
    admin.follow("Settings")
    admin.follow("Access", exact=True)
    admin.page.get_by_label("Email addresses").fill(SECOND)
    admin.page.get_by_label("Role", exact=True).first.select_option(label="Reviewer")
    admin.press("Invite")
    guest.page.goto(admin.page.locator(".snippet pre").inner_text())
    guest.page.get_by_label("Password").first.fill(PASSWORD)
    guest.press("Create account")


def type_keys(page, *keys):
    """Waits for the form to take the keys, and after them for the next answer."""
    expect(page.locator("[data-question]:focus")).to_have_count(1)
    before = page.locator("#scorecard").get_attribute("action")
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator(f"#scorecard[action='{before}']")).to_have_count(0)


def test_two_reviewers_clear_one_queue_by_keyboard(visit, live):
    admin, guest = visit(), visit()
    page = admin.sign_in()
    invite_reviewer(admin, guest)
    spans = [
        span
        for n in range(16)
        for span in chat(
            f"Half of order {n} arrived broken.",
            "I have refunded **$36.00**.",
            trace=7000 + n,
            agent_name="returns",
        )
    ]
    sent = live.http.post(
        f"{live.origin}/v1/traces", json=request(spans), headers={"X-API-Key": live.key}
    )
    assert sent.ok
    (live.folder / "card.json").write_text(json.dumps({"name": "Returns", "questions": QUESTIONS}))
    scorecard = live.evals("scorecards", "create", "--file", "card.json")["id"]
    dataset = live.evals("datasets", "create", "--name", "Corrected returns")["id"]

    admin.follow("Traces")
    page.goto(f"{page.url}?f=agent%3Dreturns")
    admin.press("Send to review")
    admin.follow("New queue")
    page.get_by_label("Name").fill("Returned goods")
    page.get_by_label("Scorecard").select_option(scorecard)
    page.get_by_label(SECOND).check()
    page.get_by_label("Dataset for corrected answers").select_option(dataset)
    admin.check_page("queue-form")
    admin.press("Create queue")
    admin.check_page("send-to-review")
    admin.press("Add to queue")
    expect(page.get_by_text("Added 16 new answers.")).to_be_visible()
    admin.check_page("queue")

    guest.page.goto("/")
    guest.check_page("my-reviews")
    admin.follow("Review")
    for each in (page, guest.page):
        each.wait_for_load_state()
        each.keyboard.press("r")

    expect(page.locator("[data-question]:focus")).to_have_count(1)
    for key in ("n", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("This question needs an answer.")).to_be_visible()
    expect(page.locator("[data-refused]:focus")).to_have_count(1)
    for key in ("2", "1", "3", "t"):
        page.keyboard.press(key)
    with page.expect_response(lambda reply: "18.00" in (reply.request.post_data or "")):
        page.keyboard.type("Sorry, yes: I refunded $18.00.")
    page.reload()
    expect(page.get_by_role("textbox")).to_have_value("Sorry, yes: I refunded $18.00.")
    admin.check_page("review")
    type_keys(page, "Control+Enter")
    type_keys(page, "p")
    expect(page.get_by_text("What others said")).to_be_visible()
    admin.check_page("review-revealed")
    type_keys(page, "s")
    type_keys(guest.page, "s")
    for number in range(9):
        type_keys(page, "y", "4", "Enter")
        if number < 3:
            type_keys(guest.page, "n", "1", "Enter")

    rows = live.sql(
        "SELECT email, count(*), count(DISTINCT turn_id) FROM feedback_rating "
        "JOIN accounts_user person ON person.id = reviewer_id "
        "WHERE state = 'submitted' AND scorecard_id = %s GROUP BY ROLLUP (1) ORDER BY 1",
        scorecard,
    )
    assert rows == [(EMAIL, 10, 10), (SECOND, 3, 3), (None, 13, 13)]
    (task,) = live.get(f"/datasets/{dataset}/items")["items"]
    assert task["golden"] == "Sorry, yes: I refunded $18.00."
