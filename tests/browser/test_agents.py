from playwright.sync_api import expect

ORDER = "My mugs were $10.00 each and came 40 days ago. 2 arrived broken. I am a member."


def test_an_engineer_chats_edits_the_skill_and_compares_its_versions(visit):
    engineer = visit()
    page = engineer.sign_in()
    engineer.open_workspace("Sample shop")
    engineer.follow("Agents", exact=True)
    engineer.follow("Trainee clerk")
    engineer.check_page("agent")
    engineer.follow("Chat", exact=True)
    page.get_by_label("Message").fill(ORDER)
    page.set_input_files(
        "input[type=file]", {"name": "note.txt", "mimeType": "text/plain", "buffer": b"Thanks"}
    )
    engineer.press("Send")
    expect(page.locator(".bubble.is-assistant")).to_contain_text("$20.00")
    expect(page.get_by_label("Message")).to_be_empty()
    page.reload()
    expect(page.get_by_role("link", name="note.txt")).to_be_visible()
    engineer.check_page("chat")
    engineer.follow("Open trace")
    expect(page.get_by_text("refunds v2").first).to_be_visible()
    engineer.check_page("chat-trace")

    engineer.follow("Skills", exact=True)
    engineer.follow("refunds", exact=True)
    engineer.follow("Edit", exact=True)
    text = page.get_by_label("SKILL.md")
    text.fill(text.input_value().replace("- Restocking", "Restocking"))
    engineer.check_page("skill-edit")
    engineer.press("Save")
    expect(page.get_by_text("ersion 3").first).to_be_visible()
    engineer.check_page("skill-saved")
    engineer.follow("Skills", exact=True)
    engineer.follow("refunds", exact=True)
    engineer.follow("Evaluate", exact=True)
    page.get_by_label("Refund requests").first.check()
    page.get_by_label("Judge model").fill("sample:courtesy-judge")
    expect(page.get_by_text("Can detect")).to_be_visible()
    engineer.check_page("skill-design")
    engineer.press("Start run")
    expect(page.get_by_text("refunds v3 is worse than refunds v2").first).to_be_visible()


def test_the_samples_agent_judge_explains_a_wrong_file(visit):
    engineer = visit()
    page = engineer.sign_in()
    engineer.open_workspace("Sample shop")
    engineer.follow("Evaluations", exact=True)
    engineer.follow("Bookkeepers", exact=True)
    engineer.follow("Run 1")
    expect(page.get_by_text("Bookkeeper is better than Hasty bookkeeper").first).to_be_visible()
    engineer.follow("Improved")
    engineer.follow("Add up week")
    expect(page.get_by_text("These rows differ")).to_be_visible()
    expect(page.get_by_role("link", name="Output: totals.csv")).to_have_count(2)
    engineer.check_page("agent-judge")
