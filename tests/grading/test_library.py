import pytest
from django.urls import reverse

from apps.accounts.models import AuditEntry
from apps.accounts.services import set_switches
from apps.grading.built_in import JUDGES
from apps.grading.forms import EXAMPLE_CODE, CriterionForm
from apps.grading.models import LibraryCriterion
from tests.support.factories import JUDGE, make_dataset

PYTHON = {"name": "Words", "kind": "code_verifier", "code": EXAMPLE_CODE}


@pytest.fixture
def url(workspace):
    return lambda name, *ids: reverse(name, args=[workspace.slug, *ids])


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        ("agent_judge", {"instructions": "Open it.", "output": "score", "maxSteps": 7}),
        ("code_verifier", {"code": EXAMPLE_CODE, "seconds": 3}),
    ],
)
def test_the_editor_keeps_only_the_fields_of_the_chosen_kind(kind, own):
    shared = {"name": "A", "kind": kind, "passMark": 0.9, "weight": 1}
    typed = {"instructions": "Open it.", "output": "score", "maxSteps": 7, "seconds": 3}
    form = CriterionForm(shared | typed | {"match": "json", "code": EXAMPLE_CODE})
    assert form.is_valid()
    assert form.definition().as_json() == shared | own


def test_a_syntax_error_is_shown_beside_the_code(pages, url):
    page = pages.post(url("grading:new_entry"), PYTHON | {"code": "x = 1\r\ndef check(:"})
    assert page.context["form"].errors["code"][0].startswith("Line 2:")


def test_a_built_in_judge_can_be_copied_and_edited(pages, url):
    listed = pages.get(url("grading:library")).text
    assert all(judge.name in listed for judge in JUDGES.values())
    address = url("grading:new_entry") + "?from=tone"
    copy = pages.get(address).context["form"].initial
    assert copy == JUDGES["tone"].as_json()
    pages.post(address, copy | {"instructions": "Be warm."})
    assert LibraryCriterion.objects.get().definition["instructions"] == "Be warm."
    assert JUDGES["tone"].instructions[:60] in pages.get(url("grading:library")).text.replace(
        "&#x27;", "'"
    )


def test_adding_editing_and_removing_are_audited(pages, url):
    pages.post(url("grading:new_entry"), JUDGE | {"model": "openai:judge"})
    entry = LibraryCriterion.objects.get()
    pages.post(url("grading:edit_entry", entry.id), JUDGE | {"name": "Kind"})
    assert "Kind" in pages.get(url("grading:library")).text
    pages.post(url("grading:remove_entry", entry.id))
    assert not LibraryCriterion.objects.exists()
    log = AuditEntry.objects.filter(action__startswith="criterion.")
    assert {each.action.partition(".")[2] for each in log} == {"shared", "changed", "removed"}
    assert log.get(action="criterion.changed").after == {"name": "Kind", "model": None}


def test_python_needs_the_deployments_switch(pages, url):
    assert "Python criteria are off" in pages.post(url("grading:new_entry"), PYTHON).text
    set_switches(python_criteria_enabled=True)
    assert pages.post(url("grading:new_entry"), PYTHON).status_code == 302


def test_a_dataset_keeps_its_copy_when_the_entry_goes(pages, url, workspace):
    dataset = make_dataset(workspace)
    entry = workspace.organization.library_criteria.create(name="Polite", definition=JUDGE)
    editor = url("datasets:edit_criterion", dataset.id)
    assert f"?from={entry.id}" in pages.get(editor).text
    copy = pages.get(editor, {"from": entry.id}).context["form"].initial
    entry.delete()
    pages.post(f"{editor}?from={entry.id}", copy)
    dataset.refresh_from_db()
    assert dataset.draft_criteria == [copy]


def test_another_organizations_entry_cannot_be_copied(pages, url, workspace, elsewhere):
    theirs = elsewhere.organization.library_criteria.create(name="Polite", definition=JUDGE)
    editor = url("datasets:edit_criterion", make_dataset(workspace).id)
    for address in (editor, url("grading:new_entry")):
        assert pages.get(address, {"from": theirs.id}).status_code == 404


def test_sharing_from_the_editor_never_overwrites_an_entry(pages, url, workspace):
    first, second, third = (make_dataset(workspace, name=name) for name in "ABC")
    for dataset in (first, second):
        reply = pages.post(url("datasets:edit_criterion", dataset.id), JUDGE | {"share": "on"})
        assert reply.status_code == 302
    other = JUDGE | {"share": "on", "name": "POLITE", "instructions": "Bow."}
    page = pages.post(url("datasets:edit_criterion", third.id), other)
    assert "The library has another criterion “Polite”." in page.text
    assert LibraryCriterion.objects.get().definition["instructions"] == "Be polite."
    third.refresh_from_db()
    assert third.draft_criteria == []
