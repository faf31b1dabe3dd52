"""Discovery with the real model. The sentences are model-written."""

import json

import pytest
import zstandard

from apps.core.operations import perform, stop_operation
from apps.traces.models import Body, Session
from apps.workflows import suggestions
from apps.workflows.models import Suggestion
from tests.support.factories import finish_operations
from tests.support.model_server import Reply

pytestmark = pytest.mark.usefixtures("model")
OPENINGS = ("", "Hello, ", "Quick question: ", "Sorry, ")
SUBJECTS = {
    "parcel": ("where is my parcel?", "my parcel has not arrived", "can you track my parcel?"),
    "password": ("I forgot my password", "reset my password", "my password does not work"),
}


@pytest.fixture
def discover(desk, actor, workspace):
    for subject, texts in SUBJECTS.items():
        for number, text in enumerate(o + text for o in OPENINGS for text in texts):
            desk.chat(f"{subject} {number}", *["Hi"] * (number % 2), text)

    def run(judge_model=""):
        suggestions.start_discovery(actor=actor, workspace=workspace, judge_model=judge_model)
        run.operation = finish_operations()
        return sorted(desk.api.get("/workflows/suggestions"), key=lambda each: each["name"])

    return run


def test_an_accepted_suggestion_has_its_chats_at_once_and_keeps_them(desk, discover, workspace):
    parcel, password = discover()
    assert discover.operation.summary == "Found 2 suggestions in 24 unclassified chats."
    assert discover.operation.path.startswith(f"/w/{workspace.slug}/")
    assert (parcel["name"][:6], parcel["size"], password["name"][:8]) == ("Parcel", 12, "Password")
    path = f"/workflows/suggestions/{parcel['id']}/accept"
    desk.api.write(path, {"name": "any"}, 400)
    made = desk.api.write(path, {"name": "Delivery"})
    assert [("parcel" in each) for each in made["examples"]] == [True] * 10
    for _ in range(2):
        assert [desk.labels(f"parcel {n}") for n in range(12)] == [["Delivery: meaning"]] * 12
        desk.work()
    desk.api.write(path, status=404)
    assert [each["size"] for each in discover()] == [12]
    assert Suggestion.objects.count() == 1


def test_a_rejected_subject_does_not_come_back_with_newer_chats(desk, discover):
    parcel, password = discover()
    desk.api.write(f"/workflows/suggestions/{parcel['id']}/reject", status=200)
    for number in range(16):
        text = OPENINGS[number % 4] + SUBJECTS["parcel"][number % 3]
        desk.chat(f"newer {number}", f"{text} Thanks")
    assert [each["name"] for each in discover()] == [password["name"]]


def test_the_judge_names_them_and_its_trace_keeps_no_text(discover, models):
    named = json.dumps({"name": "Delivery", "description": "Late parcels."})
    models["judge"] = lambda asked: f"```\n{named}\n```" if "parcel" in asked.prompt else "Hmm."
    before = Body.objects.latest("id").id
    delivery, password = discover("openai:judge")
    assert (delivery["name"], delivery["description"]) == ("Delivery", "Late parcels.")
    assert password["name"].startswith("Password")
    assert "gave no usable name" in discover.operation.summary
    assert Session.objects.filter(source="judge", model_calls=1).count() == 2
    kept = [zstandard.decompress(each.data) for each in Body.objects.filter(id__gt=before)]
    assert [b"parcel" in each or b"password" in each for each in kept] == [False, False]


@pytest.mark.parametrize("judge", ["openai:judge", "nowhere:judge"])
def test_key_phrases_stand_in_for_a_judge_that_fails(discover, models, judge):
    models["judge"] = Reply("Wrong key.", 401)
    assert len(discover(judge)) == 2
    assert "Key phrases name those" in discover.operation.summary


def test_without_the_model_it_says_why(discover, settings):
    settings.EMBEDDING_MODEL = "/no/such/folder"
    assert discover() == []
    assert discover.operation.status == "FAILED"
    assert "There is no model folder" in discover.operation.summary


def test_it_runs_once_at_a_time_and_a_stop_changes_nothing(desk, actor, workspace):
    first, second = (suggestions.start_discovery(actor=actor, workspace=workspace) for _ in "12")
    assert first == second
    stop_operation(first)
    perform(first.id)
    suggestions.start_discovery(actor=actor, workspace=workspace)
    assert finish_operations().summary == "Found 0 suggestions in 0 unclassified chats."
