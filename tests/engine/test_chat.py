import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from apps.core.ids import new_id
from apps.traces.models import Session
from tests.support import factories
from tests.support.agents import calling, script
from tests.support.model_server import Reply


@pytest.fixture
def agent(workspace, models):
    agent = factories.make_agent(workspace)
    agent.skills.add(factories.make_skill_version(workspace).skill)
    return agent


def say(pages, agent, chat, message, **more):
    url = reverse("engine:chat", args=[agent.workspace.slug, agent.id])
    return pages.post(url, {"chat": chat, "message": message, **more}, follow=True).text


def test_a_chat_is_real_work_that_records_each_skill_version(pages, owner, agent, models):
    chat = new_id()
    say(pages, agent, chat, "What is 20 + 22?")
    factories.make_skill_version(agent.workspace, instructions="Never refund.")
    page = say(pages, agent, chat, "And 1 + 1?")

    assert "<p>42</p>" in page
    system, *said = (each["content"] for each in models.requests[-1].body["messages"])
    assert "Never refund." in system
    assert said == ["What is 20 + 22?", "42", "And 1 + 1?"]
    session = Session.objects.get()
    assert (session.source, session.agent, session.user_id) == ("real", "Clerk", owner.user.email)
    versions = session.turns.order_by("started_at").values_list("skill_version", flat=True)
    assert list(versions) == ["refunds v1", "refunds v2"]


def test_files_stay_with_the_chat(pages, agent, models):
    agent.setup = {"tools": ["read_files", "write_files"]}
    agent.save()
    chat = new_id()
    models["right"] = script(calling("write_file", name="out.txt", content="Hi"), "Done.")
    page = say(pages, agent, chat, "Write.", files=SimpleUploadedFile("in.txt", b"Hello"))
    say(pages, agent, chat, "Again.")
    assert "name=out.txt" in page
    assert (
        "/input/in.txt (5 bytes)\n/input/out.txt"
        in models.requests[-1].body["messages"][0]["content"]
    )


def test_a_failure_keeps_the_message_and_a_link_shows_nobody_elses_chat(pages, agent, models):
    chat = new_id()
    models["right"] = Reply("Too long.", status=400)
    page = say(pages, agent, chat, "My own words")
    assert "Too long." in page
    assert "My own words</textarea>" in page
    colleague = factories.signed_in(factories.make_member(agent.workspace, "admin"))
    assert "My own words" not in say(colleague, agent, chat, "Hello")
