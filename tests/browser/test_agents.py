from playwright.sync_api import expect

ORDER = "My mugs were $10.00 each and came 40 days ago. 2 arrived broken. I am a member."


def test_an_engineer_chats_with_an_agent_and_opens_the_trace(visit):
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
