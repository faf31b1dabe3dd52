import json

from playwright.sync_api import expect

from tests.support.factories import NUMBER
from tests.support.model_server import add_up

SUMS = "question,answer\n" + "".join(f"What is {n} + 2?,{n + 2}\n" for n in range(30))


def test_cap_resume_regrade_and_compare(visit, live, models):
    first = live.evals("run", "-", "--name", "Release", "--model", "openai:gpt-4o-mini", stdin=SUMS)
    models["gpt-4o-mini"] = lambda r: f"It is {add_up(r, int(add_up(r)) % 3 == 0)}."
    visitor = visit()
    page = visitor.sign_in()
    page.goto(first["path"])
    page.get_by_text("More ▾").click()
    visitor.press("Pin as")
    expect(page.locator("h1")).to_contain_text("Pinned")

    visitor.follow("Release", exact=True)
    visitor.follow("Edit")
    page.get_by_label("Spend cap").fill("0.0003")
    page.get_by_label("Most output tokens").fill("20")
    page.get_by_label("Threshold").fill("50")
    page.get_by_label("Fail on regression").check()
    visitor.check_page("release-form")
    visitor.press("Start run")
    expect(page.locator("#verdict")).to_contain_text("A spend cap stopped the run")
    page.get_by_text("Resume ▾").click()
    page.get_by_label("Spend cap").first.fill("1")
    visitor.check_page("run-capped")
    visitor.press("Resume run")
    expect(page.locator("#gate")).to_contain_text("passed 0 of 30 attempts")

    dataset = first["datasets"][0]["id"]
    live.evals("criteria", "set", "--dataset", dataset, "--file", "-", stdin=json.dumps([NUMBER]))
    live.evals("datasets", "save", dataset)
    page.reload()
    page.get_by_text("Regrade ▾").click()
    expect(page.get_by_text("Release, version 2")).to_be_visible()
    visitor.press("Regrade answers")
    expect(page.locator("#gate")).to_contain_text("It breaks 10 tasks")
    assert len(models.requests) == 60
    visitor.check_page("run-gated")
    visitor.follow("Compare with its earlier grades")
    expect(page.locator("#changes tbody tr")).to_have_count(20)
    visitor.check_page("earlier-grades")

    visitor.follow("Release", exact=True)
    visitor.check_page("evaluation-pinned")
    visitor.press("Compare")
    expect(page.locator("#verdict")).to_contain_text("is worse than openai:gpt-4o-mini in run 1")
    expect(page.locator("#differences")).to_contain_text("Criteria added: Right number")
    expect(page.locator("#tasks article")).to_have_count(10)
    visitor.check_page("compare")
    visitor.follow("Settings")
    visitor.follow("Prices")
    visitor.check_page("monthly-cap")
