"""What changes at once, with no worker and no model."""

import pytest

from apps.datasets.models import Dataset
from apps.monitors.models import Monitor
from apps.traces.models import SavedView, Session
from apps.workflows import taxonomy
from apps.workflows.labelling import relabel
from apps.workflows.models import Decision, Workflow
from tests.support.api import Api
from tests.support.factories import make_key, make_member


def matched(desk, workspace, session, *names):
    """As if the model had filed it."""
    desk.chat(session, "Some request")
    found = Session.objects.get(external_id=session)
    ids = [Workflow.objects.get(name=name).id for name in names]
    relabel(workspace.id, [found], {found.id: ids})


def test_a_workflow_is_made_once_and_changed_in_part(desk, api, workspace):
    body = {"name": " Refunds ", "examples": ["Money\n back", "", "Money back"], "agents": ["a"]}
    made, again = (api.write("/workflows", body, headers={"Idempotency-Key": "k"}) for _ in "12")
    assert (made["name"], made["examples"], again) == ("Refunds", ["Money back"], made)
    matched(desk, workspace, "a", "Refunds")
    changed = api.write(f"/workflows/{made['id']}", {"name": "Returns", "agents": []}, 200, "PATCH")
    assert [changed] == api.get("/workflows")
    assert (changed["examples"], changed["agents"]) == (["Money back"], [])
    assert desk.labels("a") == ["Returns: meaning"]
    entry = workspace.organization.audit_entries.get(action="workflow.changed")
    assert entry.after == {"name": "Returns", "agents": []}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"name": " "}, "Give it a name"),
        ({"name": "x" * 101}, "at most 100 characters"),
        ({"name": "REFUNDS"}, "already a workflow"),
        ({"name": "unclassified"}, "means something in filters"),
        ({"name": "Any"}, "means something in filters"),
        ({"name": "A", "examples": list(map(str, range(501)))}, "at most 500 examples"),
        ({"name": "A", "examples": ["x" * 2001]}, "at most 2,000 characters"),
        ({"name": "A", "example": []}, "Invalid request"),
    ],
)
def test_a_bad_workflow_is_refused(desk, body, message):
    desk.workflow("Refunds")
    assert message in desk.api.write("/workflows", body, 400)["error"]


def test_archiving_empties_it_at_once_and_frees_its_name(desk, api, workspace, monkeypatch):
    monkeypatch.setattr(taxonomy, "MOST_WORKFLOWS", 2)
    one, two = desk.workflow("One"), desk.workflow("Two")
    assert "at most 2 workflows" in api.write("/workflows", {"name": "Three"}, 400)["error"]
    matched(desk, workspace, "only", "One")
    matched(desk, workspace, "both", "One", "Two")
    api.write(f"/workflows/{one}", status=200, method="DELETE")
    assert (desk.labels("only"), desk.labels("both")) == (["Unclassified"], ["Two: meaning"])
    assert [each["id"] for each in api.get("/workflows", archived=True)] == [one]
    assert desk.decide(one, "only", status=400)["error"] == "“One” is archived."
    api.write(f"/workflows/{two}", status=200, method="DELETE")
    assert desk.labels("only") == desk.labels("both") == []
    desk.workflow("one")
    assert "Rename it first" in api.write(f"/workflows/{one}/restore", status=400)["error"]
    assert api.write(f"/workflows/{two}/restore", status=200)["archivedAt"] is None


def test_a_merge_moves_everything(desk, api, workspace):
    old, new = desk.workflow("Old", "a", "b", agents=["x"]), desk.workflow("New", "b", "c")
    desk.workflow("Other")
    matched(desk, workspace, "both", "Old", "Other", "New")
    matched(desk, workspace, "corrected", "Old")
    matched(desk, workspace, "neither", "Old")
    desk.decide(old, "corrected", "neither", belongs=False)
    desk.decide(new, "corrected")
    for name, ids in (("One", [old]), ("Both", [old, new])):
        Dataset.objects.create(workspace=workspace, name=name).workflows.set(ids)
    monitor = Monitor.objects.create(workspace=workspace, name="Watch", pass_mark=0.5)
    monitor.targets.create(kind="workflow", workflow_id=old, sample_percent=10)
    SavedView.objects.create(workspace=workspace, name="View", query=f"f=workflow%3D{old}")

    api.write(f"/workflows/{old}/merge", {"intoId": old}, 400)
    merged = api.write(f"/workflows/{old}/merge", {"intoId": new}, 200)
    assert (merged["examples"], merged["agents"]) == (["b", "c", "a"], ["x"])
    assert desk.labels("both") == ["New: meaning", "Other: meaning"]
    assert desk.labels("corrected") + desk.labels("neither") == ["New: person", "Unclassified"]
    decided = Decision.objects.values_list("workflow__name", "session__external_id", "belongs")
    assert set(decided) == {("New", "corrected", True), ("New", "neither", False)}
    assert list(Dataset.objects.values_list("workflows__name", flat=True)) == ["New", "New"]
    assert str(monitor.targets.get().workflow_id) == new
    assert SavedView.objects.get().query == f"f=workflow%3D{new}"
    assert api.get(f"/workflows/{old}")["mergedIntoId"] == new
    assert "A merge is final" in api.write(f"/workflows/{old}/restore", status=400)["error"]


def test_a_chat_is_in_at_most_five_and_people_come_first(desk, workspace):
    ids = [desk.workflow(name) for name in "ABCDEF"]
    matched(desk, workspace, "a", *"ABCDE")
    desk.decide(ids[5], "a")
    assert desk.labels("a") == ["F: person", *(f"{name}: meaning" for name in "ABCD")]
    for each in ids[:4]:
        desk.decide(each, "a")
    assert "at most 5 workflows" in desk.decide(ids[4], "a", status=400)["error"]


def test_only_this_workspaces_real_chats_can_be_filed(desk, elsewhere):
    workflow = desk.workflow("Refunds")
    desk.chat("run", "Some request")
    desk.chat("theirs", "Some request")
    Session.objects.filter(external_id="run").update(source="run")
    Session.objects.filter(external_id="theirs").update(workspace=elsewhere)
    for name in ("run", "theirs"):
        assert "no real chat" in desk.decide(workflow, name, status=400)["error"]


def test_workflows_take_the_right_to_read_every_chat(desk, workspace):
    desk.workflow("Refunds")
    member = Api(make_key(make_member(workspace), workspace))
    assert "Read all traces" in member.get("/workflows", 403)["error"]
    assert "Manage workflows" in member.write("/workflows", {"name": "A"}, 403)["error"]
    analyst = Api(make_key(make_member(workspace, "analyst"), workspace, ["evals:read"]))
    assert [each["name"] for each in analyst.get("/workflows")] == ["Refunds"]
