from playwright.sync_api import expect

from tests.datasets.test_importing import workbook


def test_an_engineer_maps_a_workbook_edits_it_in_bulk_and_restores_a_version(visit):
    engineer = visit()
    page = engineer.sign_in()
    engineer.follow("Datasets", exact=True)
    engineer.follow("Import a file")
    rows = [
        ["Ticket", "Reply", "Tone", "Topic"],
        ["Where is it?", "On its way", "warm", "delivery"],
    ]
    rows += [
        ["Where is it?", "Soon", "warm", "delivery"],
        [None, "Lost", "", ""],
        ["Refund?", "Yes", "dry", "refunds"],
    ]
    content = workbook({"Read me": [["Tickets from March"]], "Tickets": rows})
    page.set_input_files(
        "input[type=file]", {"name": "March.xlsx", "mimeType": "text/plain", "buffer": content}
    )
    page.get_by_label("Sheet").select_option("Tickets")
    page.get_by_label("Prompt").select_option("Ticket")
    expect(page.get_by_role("alert")).to_contain_text("Row 3 (line 4), column “Ticket”")
    page.get_by_label("Expected answer").select_option("Reply")
    expect(page.get_by_label("Reply", exact=True)).to_have_count(0)
    page.get_by_label("Tone").check()
    expect(page.locator("td strong").first).to_have_text("Tone")
    expect(page.get_by_text("row 2 repeats row 1")).to_be_visible()
    engineer.check_page("import-mapping")
    engineer.press("Skip 1 bad row and import 3")
    engineer.press("Save version 1")

    page.get_by_text("Topic ▾").click()
    engineer.follow("delivery")
    page.get_by_text("Edit together").click()
    page.get_by_label("Metadata key").fill("Topic")
    page.get_by_label("Value", exact=True).fill("shipping")
    engineer.check_page("bulk-edit")
    engineer.press("Set the value")
    expect(page.get_by_text("Unsaved: 2 changed")).to_be_visible()
    engineer.follow("Tasks")
    engineer.follow("Refund?")
    page.get_by_label("Add input files").set_input_files(
        {"name": "order.html", "mimeType": "text/html", "buffer": b"<p>"}
    )
    with page.expect_download() as download:
        engineer.follow("Input: order.html")
    assert download.value.path().read_bytes() == b"<p>"
    engineer.check_page("task-files")
    engineer.press("Save version 2")

    engineer.follow("Versions")
    engineer.press("Restore")
    expect(page.locator("del").first).to_contain_text("shipping")
    engineer.check_page("changes")
    page.get_by_label("From", exact=True).select_option("1")
    expect(page.get_by_text("No difference")).to_be_visible()


def test_a_runs_results_are_split_by_metadata(visit):
    engineer = visit()
    page = engineer.sign_in()
    engineer.open_workspace("Sample shop")
    engineer.follow("Refund clerks · Run 2")
    page.get_by_label("Split results by").select_option("topic")
    engineer.follow("Late returns")
    expect(page.get_by_role("link", name="topic=Late returns")).to_be_visible()
    expect(page.locator("#split")).to_contain_text("Damaged goods")
    engineer.check_page("run-split")


def test_a_search_goes_on_to_the_end_of_a_large_dataset(visit, live):
    prompts = (f"Task {n}{' needle' * (n in (7, 20_500))}" for n in range(21_000))
    live.evals(
        "datasets", "import", "-", "--name", "Haystack", stdin="prompt\n" + "\n".join(prompts)
    )
    engineer = visit()
    page = engineer.sign_in()
    engineer.follow("Datasets", exact=True)
    engineer.follow("Haystack")
    page.get_by_label("Search tasks").fill("needle")
    expect(page.locator("#task-rows tr")).to_contain_text(["Task 7 needle", "Task 20500 needle"])
    expect(page.locator("#task-rows tr")).to_have_count(2)
    engineer.check_page("long-search")
