import json

from playwright.sync_api import expect

from tests.support.otlp import chat, request


def test_an_end_user_and_a_member_give_feedback_on_a_chat(visit, live):
    trace = f"{701:032x}"
    sent = live.evals("feedback", "send", trace, "--user", "ann", "--no", "--comment", "Too slow")
    live.evals("feedback", "send", f"{799:032x}", "--score", "0.4")
    spans = [*chat("Where is it?", trace=701, session="f"), *chat(trace=702, session="f")]
    live.evals("traces", "import", "-", stdin=json.dumps(request(spans)))
    assert live.evals("feedback", "enabled") == {"enabled": True}
    (entry,) = live.evals("feedback", "list", "--no", "--trace", trace)["items"]
    assert entry["id"] == sent["id"]
    live.evals("feedback", "send", trace, "--user", "ann", "--score", "0.1")

    member = visit()
    page = member.sign_in()
    page.goto(page.url + "review/feedback/")
    expect(page.get_by_text("Waiting for its trace")).to_be_visible()
    member.check_page("feedback")
    member.follow("Where is it?")
    turn = page.locator(f"#feedback-{trace}")
    expect(turn).to_contain_text("Too slow")
    yes = turn.get_by_role("button", name="Yes")
    yes.press("Enter")
    expect(yes).to_have_attribute("aria-pressed", "true")
    expect(yes).to_be_focused()
    turn.locator("summary", has_text="Comment").click()
    turn.get_by_label("Comment").fill("It found the order")
    turn.get_by_label("Score").fill("0.9")
    member.check_page("trace-feedback-form")
    turn.get_by_label("Score").press("Enter")
    expect(turn).to_contain_text("Score 0.90")
    expect(yes).to_have_attribute("aria-pressed", "true")
    for noun in ("session", "call"):
        panel = page.get_by_role("group", name=f"Feedback on this {noun}")
        panel.get_by_role("button", name="No").click()
        expect(panel).to_contain_text("✕ No")
    page.reload()
    expect(turn).to_contain_text("On a call")
    member.check_page("trace-feedback")


def test_a_member_overrules_a_grade(visit, live):
    tasks = "prompt,expected\nWhat is 1 + 1?,two\n"
    run = live.evals("run", "-", "--name", "Overruled", "--model", "openai:right", stdin=tasks)
    member = visit()
    page = member.sign_in()
    page.goto(f"{run['path']}tasks/1/")
    (attempt,) = live.evals("runs", "tasks", run["id"])
    (grade,) = attempt["grades"]
    page.get_by_text("Overrule", exact=True).click()
    page.get_by_label("Why is the grade wrong?").fill("It is a matter of taste.")
    member.press("Overrule to")
    expect(page.get_by_text("By owner@example.com")).to_be_visible()
    member.press("Yes")
    expect(page.get_by_text("✓ Yes")).to_be_visible()
    page.get_by_text("Change or undo").click()
    member.check_page("task-overruled")

    overrule = ("runs", "overrule", run["id"], "--grade", grade["id"])
    assert live.evals(*overrule, "--undo") == attempt
    verdict = "--fail" if grade["passed"] else "--pass"
    assert "Give a reason" in live.client(*overrule, verdict).stderr
    assert live.evals(*overrule, verdict, "--reason", "Taste")["outcome"] != attempt["outcome"]
