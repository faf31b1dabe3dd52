"""Stored files go once nothing names them."""

import os
import time
from datetime import timedelta
from uuid import UUID

import pytest
from django.core.files.storage import default_storage
from django.db.models import F

from apps.accounts.actors import actor_for
from apps.agents.recorded import store_answers
from apps.core import stored_files
from apps.core.ids import new_id
from apps.core.models import UnusedFile
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.engine.chat import Chat
from apps.overview.erasure import erase
from apps.overview.file_sweep import sweep_files
from apps.traces.models import Session
from apps.traces.removal import remove_sessions
from tests.support import factories
from tests.support.agents import stored

JUDGE = {"name": "Same", "kind": "agent_judge", "instructions": "They agree."}


@pytest.fixture
def shelf(workspace, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    return Shelf(workspace)


class Shelf:
    def __init__(self, workspace):
        self.workspace, self.ids = workspace, {}

    def put(self, name):
        file = stored(self.workspace, name, name.encode())
        self.ids[name] = UUID(file["id"])
        return file

    def record(self, name):
        recorded = store_answers(self.workspace.id, name, by_key={"1": name}, by_prompt={})
        self.ids[name] = recorded.file_id
        return {"kind": "recorded", "recorded": recorded.model_dump(mode="json")}

    def left(self):
        return {
            name for name, id in self.ids.items() if stored_files.find(self.workspace.id, id, "")
        }

    def let_two_days_pass(self):
        UnusedFile.objects.update(found_at=F("found_at") - timedelta(days=2))
        for name in self.left():
            path = default_storage.path(stored_files.path_of(self.workspace.id, self.ids[name]))
            os.utime(path, (time.time() - 2 * 86_400,) * 2)

    def left_in_the_end(self):
        sweep_files()
        self.let_two_days_pass()
        sweep_files()
        return self.left()


def test_whatever_names_a_file_keeps_it(shelf, workspace, owner, models):
    task = TaskContent("Add", input_files=[shelf.put("in")], expected_files=[shelf.put("expected")])
    dataset = factories.make_dataset(workspace, [task], [JUDGE])
    factories.make_skill_version(workspace, files=[shelf.put("skill")])
    agent = factories.make_agent(workspace, **shelf.record("run"))
    run = factories.make_run(factories.compare(dataset, agent_ids=[agent.id]))
    run.attempts.update(output_files=[shelf.put("output")])
    run.benchmark.axis_values = [shelf.record("evaluation")]
    run.benchmark.save()
    agent.setup = shelf.record("agent")
    agent.save()
    named = set(shelf.ids)
    datasets.add_task(dataset=dataset, content=TaskContent("New", input_files=[shelf.put("draft")]))
    assert shelf.left_in_the_end() == named | {"draft"}

    datasets.discard_draft(actor=actor_for(owner), dataset=dataset)
    assert shelf.left_in_the_end() == named
    assert not UnusedFile.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_a_chats_file_stays_as_long_as_the_chat(shelf, workspace, owner, models):
    Chat(factories.make_agent(workspace), owner.user, new_id()).send("Hi", [shelf.put("note.txt")])
    assert shelf.left_in_the_end() == {"note.txt"}
    list(remove_sessions(Session.objects.all()))
    assert shelf.left_in_the_end() == set()


def test_a_blanked_tasks_files_go(shelf, workspace):
    origin = {"traceId": "0" * 32, "userIds": ["user-1"]}
    tasks = [
        TaskContent("Theirs", input_files=[shelf.put("theirs")], origin=origin),
        TaskContent("Other", input_files=[shelf.put("other")]),
    ]
    factories.make_dataset(workspace, tasks)
    list(erase(workspace, "user-1", blank_tasks=True))
    assert shelf.left_in_the_end() == {"other"}


def test_a_file_stays_until_it_has_been_unused_and_untouched_for_a_day(shelf, workspace):
    files = {name: shelf.put(name) for name in ("unused", "stored again", "imported", "named")}
    shelf.let_two_days_pass()
    sweep_files()
    sweep_files()
    assert shelf.left() == set(files)

    shelf.let_two_days_pass()
    shelf.put("stored again")
    stored_files.reuse(workspace.id, shelf.ids["imported"], "a")
    factories.make_skill_version(workspace, files=[files["named"]])
    sweep_files()
    assert shelf.left() == set(files) - {"unused"}


def test_more_files_take_no_more_queries(shelf, django_assert_num_queries):
    for count in (1, 50):
        for number in range(count):
            shelf.put(str(number))
        with django_assert_num_queries(14):
            sweep_files()
