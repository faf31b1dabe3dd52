from playwright.sync_api import expect

# Two people rate each of 60 of the sample's chats, on the scorecard with the given id.
RATINGS = """
INSERT INTO feedback_rating (id, created_at, touched_at, submitted_at, answered_at, workspace_id,
    turn_id, scorecard_id, version_id, reviewer_id, state, is_revised, is_random, skill_version,
    score, answers)
SELECT gen_random_uuid(), now(), now(), now(), now() - n %% 5 * interval '7 days', t.workspace_id,
    t.id, s.id, v.id, reviewer, 'submitted', false, true, 'refunds ' || 1 + n %% 2, n %% 4 / 3.0,
    jsonb_build_object(v.stored_questions->0->>'key', n %% 3,
        v.stored_questions->1->>'key', n %% 4 > 0 AND (n > 5 OR reviewer IS NULL))
FROM feedback_scorecard s JOIN feedback_scorecardversion v ON v.scorecard_id = s.id,
    LATERAL (SELECT *, row_number() OVER () AS n FROM traces_turn
        WHERE workspace_id = s.workspace_id AND source = 'real' LIMIT 60) t,
    unnest(ARRAY[s.created_by_id, NULL]) reviewer
WHERE s.id = %s
"""


def test_a_scorecard_is_built_beside_its_preview_and_shows_its_results(visit, live):
    lead = visit()
    page = lead.sign_in()
    lead.open_workspace("Sample shop")
    slug = page.url.split("/")[4]
    page.goto(f"/w/{slug}/review/scorecards/")
    lead.follow("New scorecard")
    preview = page.locator("#preview")
    first, second = (page.get_by_role("region", name=f"Question {n}") for n in (1, 2))
    page.get_by_label("Name", exact=True).fill("Built in a browser")
    first.get_by_label("Text", exact=True).press_sequentially("Is the amount")
    expect(preview).to_contain_text("Is the amount")
    page.keyboard.type(" right?")
    expect(preview).to_contain_text("Is the amount right?")

    lead.press("Add question")
    expect(second.get_by_label("Text", exact=True)).to_be_focused()
    page.keyboard.type("How well does it follow the policy?")
    second.get_by_label("Kind").select_option("scale")
    second.get_by_label("Steps").fill("Breaks a rule")
    lead.press("Move question 2 up")
    expect(page.get_by_label("Move question 1 up")).to_be_focused()
    expect(preview).to_contain_text("Question 1, “How well")
    lead.press("Create scorecard")
    expect(page.get_by_role("alert").first).to_contain_text("Give 2 to 10 steps")
    first.get_by_label("Steps").fill("Breaks a rule\nBends a rule\nFollows it")
    expect(preview.locator("legend").first).to_contain_text("How well")
    lead.check_page("scorecard-builder")
    lead.press("Create scorecard")
    expect(page.get_by_text("No ratings yet")).to_be_visible()

    live.sql(RATINGS, page.url.split("/")[-2])
    page.reload()
    expect(page.get_by_text("Reviewers agree well.").first).to_be_visible()
    lead.check_page("scorecard-results")
    for tab in ("By week", "Versions"):
        lead.follow(tab)
        expect(page.get_by_role("link", name=tab)).to_have_attribute("aria-current", "page")
        lead.check_page(f"scorecard-{tab.split()[-1].lower()}")
    lead.follow("Results")
    lead.follow("Read 4 disagreements")
    expect(page.get_by_text("Where reviewers disagree")).to_be_visible()
    lead.check_page("scorecard-disagreements")
    lead.follow("Scorecards")
    expect(page.get_by_role("row", name="Built in a browser")).to_contain_text("120")
    lead.check_page("scorecards")
