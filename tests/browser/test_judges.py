import json
import re

from playwright.sync_api import expect

from tests.support.model_server import verdict

JUDGE = {"name": "Helpful", "kind": "llm_judge", "instructions": "It helps.", "output": "pass_fail"}
STEPS = [{"label": each} for each in ("Useless", "Partly", "Solves it")]
QUESTIONS = [
    {"kind": "yes_no", "text": "Is it polite?"},
    {"kind": "scale", "text": "Does it help?", "options": STEPS},
    {"kind": "text", "text": "Why?"},
]
# Reviewers fail every fourth answer.
RATE = """
    INSERT INTO feedback_rating (id, workspace_id, scorecard_id, version_id, attempt_id, answers,
        created_at, touched_at, submitted_at, answered_at, state, is_revised, is_random,
        skill_version, reviewer_id)
    SELECT gen_random_uuid(), run.workspace_id, scorecard_id, version.id, attempt.id,
        jsonb_build_object(stored_questions->1->>'key', least(mod(task_number, 4), 1) * 2,
            stored_questions->2->>'key', 'I checked the order.'),
        now(), now(), now(), now(), 'submitted', false, true, '', author_id
    FROM runs_attempt attempt JOIN runs_run run ON run.id = run_id,
        feedback_scorecardversion version
    WHERE run_id = %s AND scorecard_id = %s"""


def judge(request):
    number = int(re.search(r"order (\d+)", request.prompt)[1])
    is_strict = "Be strict" in request.body["messages"][0]["content"]
    return verdict(number % 4 > 0 and number % 29 > 0 if is_strict else number % 8 > 0)


def test_a_lenient_judge_is_found_out_and_tuned(visit, live, models, tmp_path):
    models["judge"], models["clerk"] = judge, "It left our warehouse on **Monday**."
    tasks, criteria, edited = (tmp_path / each for each in ("Orders.csv", "c.json", "e.txt"))
    tasks.write_text("prompt\n" + "".join(f"Where is order {n}?\n" for n in range(1, 81)))
    criteria.write_text(json.dumps([JUDGE]))
    flags = ("--model", "openai:clerk", "--judge-model", "openai:judge", "--criteria", criteria)
    run = live.evals("run", tasks, *flags)
    card = json.dumps({"name": "Order answers", "questions": QUESTIONS})
    scorecard = live.evals("scorecards", "create", "--file", "-", stdin=card)
    live.sql(RATE, run["id"], scorecard["id"])

    visitor = visit()
    page = visitor.sign_in()
    page.goto(run["path"])
    page.locator("p", has_text="Not checked against reviewers").get_by_role("link").click()
    page.get_by_label("Question").select_option(label="Does it help?")
    expect(
        page.get_by_label("Reviewers pass an answer with").locator("visible=true")
    ).to_have_count(1)
    visitor.check_page("judge-tie")
    visitor.press("Tie")
    expect(page.locator("#verdict")).to_contain_text("87.5% of 80 answers")
    visitor.check_page("judge")
    here, tie_id = page.url, page.url.split("/")[-2]

    page.goto(run["path"])
    expect(page.get_by_role("row").filter(has_text="From 80 of its own")).to_contain_text("75.0%")
    visitor.check_page("run-corrected")
    (value,) = live.evals("runs", "corrected", run["id"])["judges"][0]["values"]
    assert (value["passRate"], value["correctedRate"]) == (0.875, 0.75)

    page.goto(here)
    page.get_by_label("Instructions").fill("It helps. Be strict.")
    visitor.press("Try the edit")
    visitor.follow("Continue")
    expect(page.locator("#trial")).to_contain_text("Held out")
    visitor.check_page("judge-edit")
    visitor.press("Save the edit")
    expect(page.get_by_text("Changed in the draft of Orders")).to_be_visible()
    page.locator(".crumbs").get_by_role("link").click()
    expect(page.get_by_role("row", name="Helpful")).to_contain_text("Does it help?")
    visitor.check_page("judges")

    edited.write_text("It helps a lot.")
    assert live.evals("judges", "replay", tie_id, "--instructions", edited)["draft"]
    saved = live.evals("judges", "save", tie_id)
    assert saved["judgeId"] in [each["id"] for each in live.evals("judges", "list")]
    assert live.evals("judges", "agreement", tie_id, "--disagreements")["draft"] is None
    live.evals("judges", "untie", tie_id)
    asked = ("--scorecard", scorecard["id"], "--question", scorecard["questions"][0]["key"])
    tied = live.evals("judges", "tie", "Tone", *asked)
    assert tied in live.evals("judges", "list", "--tied")
