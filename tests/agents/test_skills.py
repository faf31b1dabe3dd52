from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from apps.agents.models import Skill
from apps.agents.skill_versions import folder_of
from evals_site.client.commands.agents import zip_folder
from tests.support import factories
from tests.support.api import Api

TEXT = "---\nname: refunds\ndescription: Use when: money is owed\n---\nRefund within 30 days.\n"


def zipped(files, method=ZIP_DEFLATED):
    packed = BytesIO()
    with ZipFile(packed, "w", method) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return packed.getvalue()


def upload(api, content, status=201, name="SKILL.md", **body):
    return api.write("/skills", {"uploadId": api.upload(content, name), **body}, status)


def url(name, skill, *more):
    return reverse(f"overview:{name}", args=[skill.workspace.slug, skill.id, *more])


def latest(skill):
    return folder_of(skill.versions.latest("number"))


@pytest.fixture
def skill(api):
    files = {"SKILL.md": TEXT, "logo.png": b"\x89PNG\x00", "notes/a.txt": "one\r\ntwo\r\n"}
    return Skill.objects.get(id=upload(api, zipped(files))["id"])


def test_a_zip_from_windows_or_macos_is_read_as_its_folder(api):
    files = {
        "top\\SKILL.md": "\ufeff" + TEXT.replace("\n", "\r\n"),
        "top\\notes\\": "",
        "top\\notes\\café.md": "Policy",
        "__MACOSX/top/._SKILL.md": "x",
        "top/.DS_Store": "x",
    }
    saved = upload(api, zipped(files))
    assert (saved["name"], saved["description"]) == ("refunds", "Use when: money is owed")
    version = api.get(f"/skill-versions/{saved['versions'][0]['id']}")
    assert version["instructions"] == TEXT
    assert [file["name"] for file in version["files"]] == ["notes/café.md"]


def test_only_changed_content_makes_a_version(api):
    replies = [upload(api, text) for text in (TEXT, TEXT.replace("\n", "\r\n"), TEXT + "More.")]
    assert [each["changed"] for each in replies] == [True, False, True]
    assert [each["number"] for each in api.get(f"/skills/{replies[0]['id']}")["versions"]] == [2, 1]
    assert [each["name"] for each in api.get("/skills")] == ["refunds"]


BAD_UPLOADS = {
    "climbs": (lambda: zipped({"SKILL.md": TEXT, "../a": "x"}), "outside"),
    "absolute": (lambda: zipped({"SKILL.md": TEXT, "/a": "x"}), "outside"),
    "drive": (lambda: zipped({"SKILL.md": TEXT, "C:\\a": "x"}), "outside"),
    "two skills": (lambda: zipped({"a/SKILL.md": TEXT, "b/SKILL.md": TEXT}), "one skill"),
    "no main file": (lambda: zipped({"README.md": TEXT}), "no SKILL.md"),
    "bomb": (lambda: zipped({"SKILL.md": TEXT, "a": bytes(21 * 1024**2)}), "20 MiB"),
    "many": (lambda: zipped({"SKILL.md": TEXT} | {f"{n}": "" for n in range(200)}), "200 files"),
    "clash": (lambda: zipped({"SKILL.md": TEXT, "a": "", "A/b": ""}), "also named"),
    "bzip2": (lambda: zipped({"SKILL.md": TEXT}, ZIP_BZIP2), "compression"),
    "cut short": (lambda: zipped({"SKILL.md": TEXT})[:60], "damaged"),
    "binary": (lambda: b"\x89PNG\x00", "UTF-8"),
    "nameless": (lambda: "Just words.", "Name the skill"),
    "bad name": (lambda: "---\nname: ../x\n---\nWords.", "letters"),
}


@pytest.mark.parametrize("case", BAD_UPLOADS)
def test_a_bad_upload_is_refused_and_leaves_no_skill(api, case):
    content, reason = BAD_UPLOADS[case]
    assert reason in upload(api, content(), 400)["error"]
    assert not Skill.objects.exists()


def test_a_skill_is_written_in_the_browser_and_its_name_is_not_taken_twice(pages, workspace):
    new = reverse("overview:new_skill", args=[workspace.slug])
    assert "Refund within 30 days." in pages.post(new, {"instructions": TEXT}, follow=True).text
    again = pages.post(new, {"file": SimpleUploadedFile("SKILL.md", TEXT.encode())})
    assert "already a skill" in again.text


def test_an_edit_changes_adds_and_removes_files_and_shows_as_a_diff(pages, skill):
    edit = {"instructions": TEXT.replace("30", "<14>"), "file_1": "one\r\n2\r\n", "remove": ["0"]}
    pages.post(url("edit_skill", skill, 1), edit | {"new_path": "b/c.md", "new_text": "New"})
    assert latest(skill).files == {"b/c.md": b"New", "notes/a.txt": b"one\n2\n"}
    page = pages.get(url("skill_version", skill, 2)).text
    assert "<ins>+Refund within &lt;14&gt; days.</ins>" in page
    assert "<del>-two</del>" in page
    assert "It is not text" in page


def test_saving_the_editor_untouched_makes_no_version(pages, skill):
    assert "one\ntwo" in pages.get(url("edit_skill", skill, 1)).text
    untouched = {"instructions": TEXT.replace("\n", "\r\n"), "file_1": "one\r\ntwo\r\n"}
    assert "Nothing changed" in pages.post(url("edit_skill", skill, 1), untouched, follow=True).text


@pytest.mark.parametrize("path", ["../a", "skill.md", "notes", "logo.png"])
def test_the_editor_refuses_a_path_that_is_outside_or_taken(pages, skill, path):
    edit = {"instructions": TEXT, "new_path": path, "new_text": "x"}
    assert "errorlist" in pages.post(url("edit_skill", skill, 1), edit).text
    assert skill.versions.count() == 1


def test_a_concurrent_edit_is_refused_and_keeps_the_text(pages, skill):
    pages.post(url("edit_skill", skill, 1), {"instructions": "First"})
    page = pages.post(url("edit_skill", skill, 1), {"instructions": "My second try"}).text
    assert "Version 2 was saved while you edited" in page
    assert "My second try" in page
    assert latest(skill).instructions == "First"


def test_a_downloaded_version_uploads_back_unchanged(pages, skill):
    content = b"".join(pages.get(url("download_skill", skill, 1)).streaming_content)
    file = SimpleUploadedFile("a.zip", content)
    assert (
        "Nothing changed"
        in pages.post(url("upload_skill", skill), {"file": file}, follow=True).text
    )


def test_archiving_frees_the_name(pages, api, skill):
    pages.post(url("archive_skill", skill))
    api.get(f"/skills/{skill.id}", 404)
    assert upload(api, TEXT)["id"] != str(skill.id)


def test_another_organization_cannot_read_a_skill(skill, elsewhere):
    stranger = Api(factories.make_key(elsewhere.organization.memberships.get(), elsewhere))
    stranger.get(f"/skills/{skill.id}", 404)
    stranger.get(f"/skill-versions/{skill.versions.get().id}", 404)


def test_a_skill_page_lists_its_evaluations(pages, workspace, skill, models):
    choices = {"skill_version_ids": [None, skill.versions.get().id]}
    choices["base_agent_id"] = factories.make_agent(workspace).id
    evaluation = factories.compare(factories.make_dataset(workspace), **choices)
    assert str(evaluation.id) in pages.get(url("skill", skill)).text


def test_the_client_leaves_hidden_files_and_links_out_of_a_folder(tmp_path):
    folder = tmp_path / "refunds"
    (folder / "notes").mkdir(parents=True)
    for path in ("SKILL.md", ".env", "notes/a.md"):
        (folder / path).write_text("x")
    (folder / "link").symlink_to(folder / ".env")
    with ZipFile(zip_folder(folder, tmp_path)) as archive:
        assert sorted(archive.namelist()) == ["refunds/SKILL.md", "refunds/notes/a.md"]


def test_the_lists_and_the_first_version_name_what_is_there(pages, workspace, skill):
    factories.make_agent(workspace).skills.add(skill)
    assert "refunds" in pages.get(reverse("overview:skills", args=[workspace.slug])).text
    assert "Clerk" in pages.get(reverse("overview:agents", args=[workspace.slug])).text
    assert "Clerk" in pages.get(url("skill", skill)).text
    assert "notes/a.txt" in pages.get(url("skill_version", skill, 1)).text
    assert pages.get(url("skill_version", skill, 1), {"from": 9}).status_code == 404
