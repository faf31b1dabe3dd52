import json
import time

from playwright.sync_api import expect

from tests.support.factories import JUDGE
from tests.support.live import wait_for
from tests.support.model_server import verdict
from tests.support.otlp import chat, request


def send_chats(live, agent, first, count, days=1):
    spans = []
    for n in range(count):
        answer, at = "Go away" if n % 4 == 0 else "Gladly", time.time() - 600 - n % days * 86_400
        spans += chat(f"Order {n}?", answer, trace=first + n, at=at, agent_name=agent)
    live.evals("traces", "import", "-", stdin=json.dumps(request(spans)))


def test_a_member_sets_up_a_monitor_and_acts_on_its_failures(visit, live, models):
    models["gpt-4o-mini"] = lambda asked: verdict("Go away" not in asked.prompt)
    send_chats(live, "desk", 8100, 40, days=5)
    member = visit()
    page = member.sign_in()
    home = page.url
    page.goto(f"{home}monitors/new/?agent=desk")
    expect(page.get_by_label("Agent", exact=True)).to_have_value("desk")
    page.get_by_label("Sample (%)").fill("100")
    page.get_by_label("Judge model").fill("openai:gpt-4o-mini")
    page.get_by_label("Daily spend cap").fill("5")
    criteria = page.get_by_role("group", name="Criterion")
    criteria.get_by_label("Name").fill("Polite")
    member.press("Try on recent traces")
    expect(page.get_by_role("alert")).to_contain_text("Instructions")
    criteria.get_by_label("Instructions").fill("Be polite.")
    criteria.get_by_label("Output").select_option("pass_fail")
    member.press("Add target")
    page.get_by_role("group", name="Target").nth(1).get_by_role("button", name="Remove").click()
    page.get_by_text("Add from the library").click()
    page.locator("form .menu a").last.click()
    expect(criteria).to_have_count(2)
    criteria.nth(1).get_by_role("button", name="Remove").click()
    member.press("Try on recent traces")
    expect(page.locator("#trial")).to_contain_text("a day:")
    member.press("Send a test alert")
    expect(page.locator("#sent")).to_contain_text("a webhook or an email address first")
    page.evaluate("scrollTo(0, 0)")
    member.check_page("monitor-form")
    member.press("Start monitoring")
    expect(page.get_by_text("Too early to tell")).to_be_visible()

    monitor_id = page.url.split("/")[-2]
    member.follow("Backfill")
    member.check_page("monitor-backfill")
    member.press("Grade them")
    wait_for(lambda: live.evals("results", f"monitor:{monitor_id}")["graded"] == 40)
    page.reload()
    expect(page.locator(".stats")).to_contain_text("75.0%")
    member.check_page("monitor")
    page.locator("#requests").scroll_into_view_if_needed()
    member.check_page("monitor-failures")
    member.press("Add to dataset")
    expect(page.get_by_text("10 turns")).to_be_visible()
    page.go_back()
    member.follow("Edit")
    member.press("Save")
    member.press("Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.goto(f"{home}monitors/")
    member.check_page("monitors")
    member.follow("desk")
    member.press("Archive")
    expect(page.get_by_text("Archived desk")).to_be_visible()


def test_the_client_creates_edits_and_reads_a_monitor(live):
    file = {"name": "Tills", "passMark": 1, "judgeModel": "openai:judge", "definitions": [JUDGE]}
    file["targets"] = [{"kind": "agent", "id": "till", "samplePercent": 100}]
    made = live.evals("monitors", "create", "--file", "-", stdin=json.dumps(file))
    send_chats(live, "till", 8200, 3)
    wait_for(lambda: live.evals("results", f"monitor:{made['id']}")["passed"] == 3)
    assert len(live.evals("monitors", "grades", made["id"], "--outcome", "passed")) == 3
    edited = json.dumps(live.evals("monitors", "get", made["id"]) | {"name": "Checkout"})
    assert len(live.evals("monitors", "try", "--file", "-", stdin=edited)["requests"]) == 3
    update = ("monitors", "update", made["id"], "--file", "-")
    assert live.evals(*update, stdin=edited) == json.loads(edited) | {"revision": 2}
    assert "Someone else changed" in live.client(*update, stdin=edited).stderr
    assert live.evals("monitors", "backfill", made["id"], "--from", "2020-01-01")["requests"] == 0
    assert live.evals("monitors", "archive", made["id"])["state"] == "archived"
    assert made["id"] not in [each["id"] for each in live.evals("monitors", "list")]
