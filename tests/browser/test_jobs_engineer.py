import shlex

from playwright.sync_api import expect

from tests.browser.team import create_key, send_traces, start_workspace
from tests.support.live import wait_for
from tests.support.model_server import verdict
from tests.support.otlp import chat

ASKS = "Which order is it?"
SKILL = "---\nname: returns\n---\n\nApologise."
RULE = "\nAsk for the order number."


def chats():
    """Twelve about returns, of which three fail, and six about parcels."""
    for n in range(12):
        spans = chat(f"Take back my {n + 2} mugs", "Sorry.", trace=9000 + n, agent_name="returns")
        if n % 4 == 0:
            spans[0]["status"] = {"code": 2, "message": "No order number"}
        yield from spans
    for n in range(6):
        yield from chat(f"Where is parcel {n}?", "In Leeds.", trace=9100 + n, agent_name="parcels")


def clerk(asked):
    return ASKS if RULE in asked.body["messages"][0]["content"] else "Sorry."


def find_the_failing_workflow(engineer):
    page = engineer.page
    for name in ("Parcels", "Returns"):
        engineer.follow("Workflows")
        engineer.follow("New workflow")
        page.get_by_label("Name").fill(name)
        page.get_by_label(name.lower(), exact=True).check()
        engineer.press("Create workflow")
    engineer.follow("Workflows")
    engineer.follow("Errors", exact=True)
    worst = page.locator("tbody tr").first
    # A worker files the chats.
    wait_for(lambda: page.reload() and "25.0%" in worst.inner_text(), every=0.5)
    worst.get_by_role("link", name="Returns", exact=True).click()
    expect(page.locator("section", has_text="Failing chats").locator("tbody tr")).to_have_count(3)


def build_a_judged_dataset(engineer):
    page = engineer.page
    engineer.follow("Build a dataset from this workflow")
    engineer.press("Build the dataset")
    expect(page.get_by_text("12 tasks to the draft. It starts with 3 chats that")).to_be_visible()
    page.get_by_role("main").get_by_role("link", name="Criteria").click()
    engineer.follow("Add criterion")
    page.get_by_label("Name").fill("Asks for the order")
    page.get_by_label("Kind").select_option("llm_judge")
    page.get_by_label("Instructions").fill("It asks which order is meant.")
    page.get_by_label("Output").select_option("pass_fail")
    page.get_by_label("Judge model").fill("openai:judge")
    page.get_by_label("Sample answer").fill("Sorry.")
    engineer.press("Try on 5 tasks")
    expect(page.locator("#trial")).to_contain_text("0 of 5 passed")
    engineer.press("Add to draft")
    engineer.press("Save version 1")


def save_skill(engineer, text):
    engineer.page.get_by_label("SKILL.md").last.fill(text)
    engineer.press("Save")


def test_an_engineer_goes_from_traces_to_a_gated_release(visit, live, models):
    models["clerk"], models["judge"] = clerk, lambda asked: verdict(ASKS in asked.prompt)
    engineer = visit()
    page = start_workspace(engineer, "Returns desk")
    page.locator(".empty", has_text="No traces yet").get_by_role("link", name="a key").click()
    send_traces(live, create_key(engineer, "Exporter"), chats())
    find_the_failing_workflow(engineer)
    build_a_judged_dataset(engineer)

    engineer.follow("Skills", exact=True)
    engineer.follow("New skill")
    save_skill(engineer, SKILL)
    engineer.follow("Edit", exact=True)
    engineer.check_page("skill-edit")
    save_skill(engineer, SKILL + RULE)
    expect(page.get_by_text("Saved version 2 of returns.")).to_be_visible()
    engineer.check_page("skill-saved")
    engineer.follow("Evaluate", exact=True)
    engineer.follow("Make an agent")
    page.get_by_label("Name", exact=True).fill("Clerk")
    page.get_by_label("Model", exact=True).fill("openai:clerk")
    engineer.press("Save agent")
    page.get_by_label("Returns (12 tasks)").check()
    page.get_by_label("Judge model").fill("openai:judge")
    expect(page.locator("#estimate")).to_contain_text("24, and 24 to judges")
    engineer.check_page("skill-design")
    engineer.press("Start run")
    expect(page.locator("#verdict")).to_contain_text("returns v2 is better than returns v1")
    expect(page.locator("#verdict")).to_contain_text("It fixes 12 tasks and breaks 0")

    page.get_by_text("More ▾").click()
    engineer.follow("Gate a release on it")
    command = shlex.split(page.locator("#release pre").inner_text())
    assert command[:2] == ["context", "evals"]
    page.locator("#release").get_by_role("link", name="a key").click()
    key = create_key(engineer, "CI")
    assert live.evals(*command[2:], CONTEXT_API_KEY=key)["gate"]["passed"]

    # The next version loses the rule, and the same command stops its release.
    engineer.follow("Skills", exact=True)
    engineer.follow("returns", exact=True)
    engineer.follow("Edit", exact=True)
    save_skill(engineer, f"{SKILL} Be brief.")
    page.locator("section", has_text="Evaluations").get_by_role("link", name="returns").click()
    engineer.follow("Edit", exact=True)
    page.get_by_role("checkbox", name="returns v1").uncheck()
    page.get_by_role("checkbox", name="returns v3").check()
    engineer.press("Save without running")
    expect(page.get_by_text("returns v2, returns v3 on")).to_be_visible()
    assert not live.evals(*command[2:], CONTEXT_API_KEY=key, exit_code=1)["gate"]["passed"]
    page.reload()
    engineer.follow("Run 3")
    expect(page.locator("#verdict")).to_contain_text("returns v3 is worse than returns v2")
    expect(page.locator("#gate")).to_contain_text("12 broken tasks")
