"""Filing with the real model. The sentences are model-written."""

from datetime import timedelta
from pathlib import Path
from uuid import UUID

import psutil
import pytest
from django.db.models import F
from huggingface_hub import try_to_load_from_cache

from apps.accounts.actors import actor_for
from apps.accounts.models import Deployment
from apps.overview.erasure import erase
from apps.traces import removal
from apps.traces.models import Label, Session, Turn
from apps.traces.removal import remove_sessions
from apps.workflows import decisions, embedder, events, filing, teaching, vectors, worker
from apps.workflows.models import Meaning, ModelState, Suggestion, Taxonomy, Unfiled, Workflow
from apps.workflows.suggestions import accept
from tests.support import otlp
from tests.support.factories import finish_turns

pytestmark = pytest.mark.usefixtures("model")
REFUNDS = ("Refunds", "I want my money back", "How do I get a refund?", "Refund my order")
PASSWORDS = ("Passwords", "I forgot my password", "Reset my password", "I cannot log in")
REFUND, PASSWORD = "Can I have a refund for this order?", "I need to reset my password"
OFF_TOPIC = "Which planet has the most moons?"


@pytest.fixture
def heard(monkeypatch):
    turns = []
    monkeypatch.setattr(events, "when_filed", [lambda _, ids, __: turns.extend(ids)])
    return turns


@pytest.fixture
def embedded(monkeypatch):
    texts, embed = [], embedder.Model.embed
    monkeypatch.setattr(
        embedder.Model, "embed", lambda self, given: texts.extend(given) or embed(self, given)
    )
    return texts


def test_new_chats_are_filed_by_what_any_of_their_turns_asks(desk, heard):
    refunds, _ = desk.workflow(*REFUNDS), desk.workflow(*PASSWORDS)
    desk.chat("late", "Hello", "Bonjour", "Good morning!", REFUND, "ok thanks")
    desk.chat("both", PASSWORD, REFUND)
    desk.chat("none", OFF_TOPIC)
    desk.chat("silent", "")
    assert desk.api.get("/workflows/filing")["waiting"] == 4
    assert desk.work()["isLoaded"]
    assert desk.labels("late") == ["Refunds: meaning"]
    assert sorted(desk.labels("both")) == ["Passwords: meaning", "Refunds: meaning"]
    assert desk.labels("none") == desk.labels("silent") == ["Unclassified"]
    assert heard == sorted(Turn.objects.values_list("id", flat=True))
    listed = desk.api.get("/traces/sessions", workflow=refunds)["items"]
    assert {each["externalId"] for each in listed} == {"late", "both"}


def test_a_change_reaches_past_chats_without_embedding_or_rewriting_them(desk, heard, embedded):
    desk.chat("a", REFUND)
    desk.chat("b", PASSWORD)
    assert not Unfiled.objects.exists()
    desk.workflow(*REFUNDS)
    desk.work()
    assert (desk.labels("a"), desk.labels("b")) == (["Refunds: meaning"], ["Unclassified"])
    kept = Label.objects.get(name="Refunds").id
    embedded.clear()
    desk.workflow(*PASSWORDS)
    desk.work()
    assert desk.labels("b") == ["Passwords: meaning"]
    assert (Label.objects.get(name="Refunds").id, heard) == (kept, [])
    assert sorted(embedded) == sorted(PASSWORDS)
    embedded.clear()
    desk.chat("a", OFF_TOPIC)
    desk.work()
    assert embedded == [OFF_TOPIC]


def test_the_walk_goes_newest_first_and_can_stop_and_go_on(desk, workspace, monkeypatch):
    monkeypatch.setattr(vectors, "TURNS_AT_ONCE", 2)
    monkeypatch.setattr(worker, "WALK_SECONDS", 0)
    for name in "abcde":
        desk.chat(name, REFUND)
    desk.workflow(*REFUNDS)
    worker.file_chats()
    worker.file_chats()
    walk = filing.status(workspace).walk
    assert (walk.done, walk.total, walk.seconds_left > 0) == (2, 5, True)
    filing.stop_walk(workspace)
    desk.chat("new", REFUND)
    assert desk.work()["walk"] == {"done": 2, "total": 5, "secondsLeft": None, "isStopped": True}
    assert [name for name in (*"abcde", "new") if desk.labels(name)] == ["d", "e", "new"]
    filing.restart_walk(workspace)
    assert filing.status(workspace).walk.done == 2
    desk.work()
    assert Label.objects.count() == 6


def test_a_decision_lets_a_walk_end_and_the_next_waits_by_its_size(desk, workspace, monkeypatch):
    monkeypatch.setattr(vectors, "TURNS_AT_ONCE", 2)
    monkeypatch.setattr(worker, "WALK_SECONDS", 0)
    for name in "abcde":
        desk.chat(name, REFUND)
    refunds = desk.workflow(*REFUNDS)
    for _ in range(2):
        worker.file_chats()
    Taxonomy.objects.update(total=100_000)
    desk.decide(refunds, "e")
    worker.file_chats()
    assert filing.status(workspace).walk.done == 4
    for _ in range(3):
        worker.file_chats()
    assert (desk.labels("a"), filing.status(workspace).walk.total) == (["Refunds: meaning"], 0)
    Taxonomy.objects.update(changed_at=F("changed_at") - timedelta(seconds=100))
    worker.file_chats()
    assert filing.status(workspace).walk.total == 5


def test_a_new_workflow_starts_the_walk_from_the_top_with_no_wait(desk):
    desk.chat("a", PASSWORD)
    desk.workflow(*REFUNDS)
    worker.file_chats()
    Taxonomy.objects.update(total=100_000)
    desk.workflow(*PASSWORDS)
    desk.work()
    assert desk.labels("a") == ["Passwords: meaning"]


def test_listeners_hear_of_a_chat_only_when_its_workflows_change(desk, monkeypatch):
    changed = []
    monkeypatch.setattr(events, "when_filed", [lambda _, __, chats: changed.append(len(chats))])
    desk.workflow(*REFUNDS)
    desk.work()
    for _ in range(2):
        desk.chat("a", REFUND)
        desk.work()
    assert changed == [1, 0]


def test_the_walk_waits_for_changes_to_settle(desk, monkeypatch):
    monkeypatch.setattr(worker, "SETTLED_AFTER", timedelta(minutes=1))
    desk.chat("a", REFUND)
    desk.workflow(*REFUNDS)
    worker.file_chats()
    assert (desk.labels("a"), desk.api.get("/workflows/filing")["walk"]["total"]) == ([], 0)


def test_a_decision_shows_at_once_stands_over_rules_and_teaches(desk, actor):
    refunds = desk.workflow(*REFUNDS, agents=["billing"])
    desk.chat("moons", "Hi", OFF_TOPIC)
    desk.chat("like it", "Which of the planets has most moons?")
    desk.chat("ruled", PASSWORD, agent_name="billing")
    desk.chat("denied", REFUND)
    desk.chat("like that", REFUND + " Thanks")
    desk.work()
    assert (desk.labels("ruled"), desk.labels("like it")) == (["Refunds: rule"], ["Unclassified"])
    desk.decide(refunds, "moons")
    desk.decide(refunds, "ruled", "denied", belongs=False)
    for _ in range(2):
        assert desk.labels("moons") == ["Refunds: person"]
        assert desk.labels("ruled") == desk.labels("denied") == ["Unclassified"]
        desk.work()
    assert desk.labels("like it") == ["Refunds: meaning"]
    assert desk.labels("like that") == ["Unclassified"]
    decisions.undo(actor=actor, workflow=Workflow.objects.get(), session_id=UUID(desk.id("ruled")))
    assert desk.labels("ruled") == ["Refunds: rule"]


def test_a_merged_workflow_with_only_a_name_keeps_its_chats(desk):
    refunds, passwords = desk.workflow(*REFUNDS), desk.workflow("Password reset")
    desk.chat("a", PASSWORD)
    desk.work()
    desk.api.write(f"/workflows/{passwords}/merge", {"intoId": refunds}, 200)
    desk.work()
    assert desk.labels("a") == ["Refunds: meaning"]


def test_without_the_model_rules_still_file_and_the_rest_catches_up(desk, pages, workspace):
    def choose(name):
        switches = {"evals_enabled": "on", "task_engine": "tools", "embedding_model": name}
        switches |= {"personal_key_rate": 7500, "service_key_rate": 2500}
        posted = {f"switches-{field}": value for field, value in switches.items()}
        assert pages.post(f"/w/{workspace.slug}/settings/deployment/", posted).status_code == 302

    choose("/no/such/folder")
    refunds = desk.workflow(*REFUNDS, agents=["billing"])
    desk.chat("ruled", OFF_TOPIC, agent_name="billing")
    for name, text in (("meant", REFUND), ("by hand", PASSWORD), ("none", "Is it raining?")):
        desk.chat(name, text)
    desk.decide(refunds, "by hand")
    status = desk.work()
    assert status["problem"] == "There is no model folder at “/no/such/folder”."
    assert desk.labels("ruled") + desk.labels("by hand") == ["Refunds: rule", "Refunds: person"]
    assert desk.labels("meant") == desk.labels("none") == []
    choose("")
    assert desk.work()["problem"] == ""
    assert desk.labels("meant") + desk.labels("none") == ["Refunds: meaning", "Unclassified"]


def test_a_model_that_failed_is_tried_again_later(desk, settings, monkeypatch):
    ModelState.objects.create(name=settings.EMBEDDING_MODEL, problem="The network was down.")
    desk.workflow(*REFUNDS)
    desk.chat("a", REFUND)
    assert (desk.work()["problem"], desk.labels("a")) == ("The network was down.", [])
    monkeypatch.setattr(embedder, "RETRY_AFTER", timedelta())
    assert (desk.work()["problem"], desk.labels("a")) == ("", ["Refunds: meaning"])


def test_another_model_reads_every_chat_again(desk, settings):
    desk.workflow(*REFUNDS)
    desk.chat("a", REFUND)
    desk.work()
    folder = str(Path(try_to_load_from_cache(settings.EMBEDDING_MODEL, "tokenizer.json")).parent)
    Deployment.objects.update_or_create(id=1, defaults={"embedding_model": folder})
    assert desk.work()["model"] == folder
    assert (Meaning.objects.get().model, desk.labels("a")) == (
        f"{folder} 384",
        ["Refunds: meaning"],
    )


def test_the_model_runs_apart_at_low_priority_and_ends_when_idle(desk, monkeypatch):
    embedder.host.unload()
    monkeypatch.setattr(embedder, "IDLE_SECONDS", 0.3)
    desk.workflow(*REFUNDS)
    desk.work()
    child = embedder.host.child.process
    assert psutil.Process(child.pid).nice() == 19
    assert child.wait(20) == 0
    monkeypatch.setattr(embedder, "IDLE_SECONDS", 300)
    desk.chat("a", REFUND)
    assert (desk.work()["problem"], desk.labels("a")) == ("", ["Refunds: meaning"])


def meanwhile(monkeypatch, action):
    """Once, between a batch's matching and its writing."""
    match = teaching.Matcher.match

    def interrupted(self, rows):
        monkeypatch.setattr(teaching.Matcher, "match", match)
        action()
        return match(self, rows)

    monkeypatch.setattr(teaching.Matcher, "match", interrupted)


def test_a_chat_that_goes_while_it_is_being_filed_leaves_nothing(desk, heard, monkeypatch):
    desk.workflow(*REFUNDS)
    desk.chat("a", REFUND)
    meanwhile(monkeypatch, lambda: list(removal.remove_sessions(Session.objects.all())))
    desk.work()
    assert (Label.objects.count(), Meaning.objects.count(), heard) == (0, 0, [])


def test_a_span_that_comes_while_its_chat_is_being_filed_is_read(desk, send, heard, monkeypatch):
    desk.workflow(*REFUNDS)
    desk.work()
    call, root = otlp.chat(REFUND, session="a")
    send(call | {"attributes": otlp.pairs({"session.id": "a"})})
    finish_turns()
    meanwhile(monkeypatch, lambda: (send(root), finish_turns()))
    desk.work()
    assert (desk.labels("a"), len(heard)) == (["Refunds: meaning"], 1)


def test_a_batch_that_fails_is_filed_again_whole(desk, monkeypatch):
    desk.workflow(*REFUNDS)
    desk.chat("a", REFUND)
    monkeypatch.setattr(events, "when_filed", [lambda *_: 1 / 0])
    worker.file_chats()
    assert (desk.labels("a"), Unfiled.objects.count()) == ([], 1)
    events.when_filed.clear()
    desk.work()
    assert desk.labels("a") == ["Refunds: meaning"]


def test_chats_that_came_while_workflows_were_off_are_filed_afterwards(desk, workspace):
    def switch(is_on):
        workspace.organization.workflows_enabled = is_on
        workspace.organization.save()
        worker.tidy()

    desk.workflow(*REFUNDS)
    desk.work()
    switch(False)
    desk.chat("a", REFUND)
    assert not Unfiled.objects.exists()
    assert desk.api.get("/workflows", 403)["code"] == "WORKFLOWS_DISABLED"
    switch(True)
    desk.work()
    assert desk.labels("a") == ["Refunds: meaning"]


def test_with_no_workflow_nothing_is_loaded(desk, django_assert_num_queries):
    desk.chat("a", REFUND)
    with django_assert_num_queries(2):
        worker.file_chats()
        embedder.check_model()
    assert (ModelState.objects.count(), Label.objects.count()) == (0, 0)


def test_a_varied_pick_covers_each_subject(desk, workspace):
    for number, text in enumerate([REFUND] * 5 + [PASSWORD, OFF_TOPIC, REFUND]):
        desk.chat(str(number), text)
    ids = list(Session.objects.order_by("started_at").values_list("id", flat=True))
    assert filing.pick_varied(workspace, ids, 4) == ids[::2]
    desk.workflow(*REFUNDS)
    desk.work()
    assert set(filing.pick_varied(workspace, ids, 3)) == {ids[0], ids[5], ids[6]}
    assert (filing.pick_varied(workspace, ids, 9), filing.pick_varied(workspace, ids, 0)) == (
        ids,
        [],
    )


def test_erasure_finds_a_copied_example_after_retention_took_its_chat(desk, workspace, owner):
    desk.chat("a", "I am Ada Byron. Refund me", user_id="ada")
    ids = list(Session.objects.values_list("id", flat=True))
    found = Suggestion.objects.create(workspace=workspace, name="Refunds", session_ids=ids, size=1)
    assert accept(actor=actor_for(owner), suggestion=found).examples
    list(remove_sessions(Session.objects.all()))
    list(erase(workspace, "ada", False))
    assert list(Workflow.objects.values_list("examples", "example_users")) == [([], {})]


def test_erasing_an_end_user_removes_the_examples_in_their_words(desk, workspace):
    desk.chat(
        "a", "Hi", "I am  Ada Byron.\nRefund me", "My card is 4111, by the way", user_id="ada"
    )
    desk.chat("b", REFUND, user_id="bob")
    refunds = desk.workflow("Refunds", "I am Ada Byron. Refund me", "My card is 41…", REFUND)
    desk.decide(refunds, "a")
    desk.work()
    assert "Removed 2 workflow examples." in list(erase(workspace, "ada", False))[-1].summary
    assert desk.api.get(f"/workflows/{refunds}")["examples"] == [REFUND]
    assert Meaning.objects.get().session.external_id == "b"
    assert "Ada" not in str(list(workspace.organization.audit_entries.values()))
