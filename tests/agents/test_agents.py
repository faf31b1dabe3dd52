import json
from uuid import uuid4

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from apps.accounts.actors import actor_for
from apps.accounts.forms import DeploymentForm
from apps.accounts.models import AuditEntry, Deployment
from apps.agents.catalogue import secret_headers, spec_of
from apps.agents.models import Agent
from apps.agents.recorded import RecordedAnswers
from apps.traces.models import Label, Session
from apps.traces.reach import Reach
from tests.support import factories
from tests.support.otlp import chat

# Saving an agent calls nothing, so no server stands behind these.
URL = "https://agent.example.com/chat"
SECRET = "a-very-secret-token"
ENDPOINT = {"name": "Ours", "kind": "endpoint", "url": URL}


def save(pages, workspace, fields, agent=None):
    name, more = ("edit_agent", [agent.id]) if agent else ("new_agent", [])
    return pages.post(
        reverse(f"overview:{name}", args=[workspace.slug, *more]), fields, follow=True
    )


def page(pages, name, agent):
    return pages.get(reverse(f"overview:{name}", args=[agent.workspace.slug, agent.id])).text


def test_a_built_in_agent_is_saved_from_the_form(pages, workspace, models):
    skill = factories.make_skill_version(workspace).skill
    fields = {"name": "Clerk", "kind": "built_in", "model": "openai:right", "tools": ["python"]}
    fields |= {"skills": [skill.id], "server_1": URL, "server_headers_1": f"X-Key: {SECRET}"}
    assert "refunds v1" in save(pages, workspace, fields | {"url": "of another kind"}).text
    agent = Agent.objects.get()
    assert (spec_of(agent).tools, spec_of(agent).mcp_servers) == (("python",), (URL,))
    assert secret_headers(agent) == {URL: {"X-Key": SECRET}}
    assert 'name="server_2"' in page(pages, "edit_agent", agent)


def test_headers_reach_no_page_reply_or_audit_row(pages, api, workspace):
    endpoint = {"url": URL, "headers": {"Authorization": SECRET}}
    created = api.write("/agents", {"name": "Ours", "endpoint": endpoint})
    assert created["addressesWithHeaders"] == [URL]
    agent = Agent.objects.get()
    seen = [
        created,
        save(pages, workspace, ENDPOINT | {"headers": f"X-Key: {SECRET}"}, agent).text,
        save(pages, workspace, ENDPOINT | {"url": "no", "headers": f"A: {SECRET}"}, agent).text,
        save(pages, workspace, ENDPOINT | {"headers": f"Bearer {SECRET}"}, agent).text,
        page(pages, "edit_agent", agent),
        api.get("/agents"),
        api.get(f"/agents/{agent.id}"),
        list(AuditEntry.objects.values()),
        list(Agent.objects.values()),
    ]
    assert SECRET not in json.dumps(seen, default=str)
    assert AuditEntry.objects.get(action="agent.changed").after == {"headers": "replaced"}


@pytest.mark.parametrize(
    ("change", "kept"),
    [({}, True), ({"url": f"{URL}/v2"}, False), ({"forget_headers": "on"}, False)],
)
def test_blank_headers_are_kept_only_for_the_same_address(pages, workspace, change, kept):
    save(pages, workspace, ENDPOINT | {"headers": f"X-Key: {SECRET}"})
    save(pages, workspace, ENDPOINT | change, Agent.objects.get())
    assert secret_headers(Agent.objects.get()) == ({URL: {"X-Key": SECRET}} if kept else {})


def test_a_member_may_use_only_allowed_origins_and_saved_addresses(workspace):
    member = factories.signed_in(factories.make_member(workspace, "admin"))
    assert "must first allow" in save(member, workspace, ENDPOINT).text
    Deployment.objects.update(allowed_addresses="https://Agent.example.com:443")
    for other in ("http://agent.example.com/", "https://agent.example.com.example.org/"):
        assert "must first allow" in save(member, workspace, ENDPOINT | {"url": other}).text
    save(member, workspace, ENDPOINT)
    Deployment.objects.update(allowed_addresses="")
    save(member, workspace, ENDPOINT | {"name": "Renamed"}, Agent.objects.get())
    assert Agent.objects.get().name == "Renamed"


@pytest.mark.parametrize("line", ["example.com", URL, "https://*.example.com"])
def test_an_allowed_address_is_one_origin(db, line):
    assert "allowed_addresses" in DeploymentForm({"allowed_addresses": line}).errors


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({}, "needs a model"),
        ({"model": "nowhere:x"}, "needs a provider"),
        ({"model": "openai:right", "skillIds": [str(uuid4())]}, "No such skill"),
        ({"model": "openai:right", "mcpServers": [{"url": URL}] * 2}, "twice"),
        ({"kind": "endpoint"}, "Give “endpoint”"),
        ({"endpoint": {"url": "ftp://example.com"}}, "http://"),
        ({"endpoint": {"url": URL}, "tools": ["python"]}, "Only a built-in"),
        ({"endpoint": {"url": URL, "headers": {"A": "b\r\nC: d"}}}, "plain ASCII"),
        ({"endpoint": {"url": URL, "headers": {"Host": "b"}}}, "itself"),
        ({"endpoint": {"url": URL, "requestTemplate": {"q": "{{prompt}}"}}}, "answer path"),
        ({"endpoint": {"url": URL, "answerPath": "data[0]"}}, "with dots"),
        (
            {"endpoint": {"url": URL, "answerPath": "a", "requestTemplate": {"q": "{{golden}}"}}},
            "unknown placeholder",
        ),
        ({"recorded": {}}, "either a column"),
    ],
)
def test_a_faulty_agent_is_refused(api, models, body, reason):
    assert reason in api.write("/agents", {"name": "A", **body}, 400)["error"]
    assert not Agent.objects.exists()


def test_a_template_is_checked_and_comes_back_in_the_form(pages, workspace):
    fields = ENDPOINT | {"answer_path": "data.0.text"}
    refused = save(pages, workspace, fields | {"request_template": '{"q": {{prompt}}}'})
    assert "Give a JSON object" in refused.text
    save(pages, workspace, fields | {"request_template": '{"q": {"r": "{{context.city}}"}}'})
    assert "{{context.city}}" in page(pages, "edit_agent", Agent.objects.get())


def test_a_file_of_answers_is_matched_by_id_or_prompt_and_kept_through_an_edit(pages, workspace):
    file = SimpleUploadedFile("a.csv", b"id,Prompt,response\n1,Hi,A\n2,Hi,B\n, Bye ,C\n3,,\n")
    save(pages, workspace, {"name": "Old", "kind": "recorded", "answers": file})
    save(pages, workspace, {"name": "New", "kind": "recorded"}, Agent.objects.get())
    answers = RecordedAnswers(workspace.id, spec_of(Agent.objects.get(name="New")).recorded)
    assert (answers.by_key, answers.by_prompt) == ({"1": "A", "2": "B", "3": ""}, {"Bye": "C"})


def test_answers_may_come_as_json_lines_with_no_prompts(api, workspace):
    upload_id = api.upload(b'{"task_id": "HumanEval/0", "completion": "  pass\\n"}\n', "a.jsonl")
    api.write("/agents", {"name": "A", "recorded": {"uploadId": upload_id}})
    answers = RecordedAnswers(workspace.id, spec_of(Agent.objects.get()).recorded)
    assert answers.by_key == {"HumanEval/0": "  pass\n"}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"id,response\n1,A\n1,B\n", "second answer for the id"),
        (b"prompt,output\nHi,A\nHi,B\n", "second answer for the prompt"),
        (b"prompt,other\nHi,A\n", "needs a column"),
        (b"other,response\nHi,A\n", "which task"),
        (b"id,response\n", "no answers"),
    ],
)
def test_a_faulty_file_of_answers_is_refused(api, content, reason):
    body = {"name": "A", "recorded": {"uploadId": api.upload(content)}}
    assert reason in api.write("/agents", body, 400)["error"]


def test_an_agent_page_shows_its_traces_ratings_and_evaluations(pages, workspace, send, models):
    agent = factories.make_agent(workspace, "support")
    send(*chat("Where is my parcel?"))
    session = Session.objects.get()
    Label.objects.create(
        workspace=workspace, session=session, kind="feedback", ref=uuid4(), name="Helpful"
    )
    evaluation = factories.compare(factories.make_dataset(workspace), agent_ids=[agent.id])
    shown = page(pages, "agent", agent)
    assert all(each in shown for each in ("Where is my parcel?", "Helpful", str(evaluation.id)))
    assert "Helpful" not in page(pages, "agent", factories.make_agent(workspace, "other"))


def test_an_owner_reads_their_agents_chats_but_not_those_of_a_namesake(workspace, send):
    member = factories.make_member(workspace)
    member.role.capabilities = ["evals:read"]
    member.role.save()
    theirs = Agent.objects.create(workspace=workspace, name="support", owner=member.user)
    other = factories.make_agent(workspace, "support")
    send(*chat("Theirs", trace=1, metadata=json.dumps({"agent_id": str(theirs.id)})))
    send(*chat("Another's", trace=2, metadata=json.dumps({"agent_id": str(other.id)})))
    send(*chat("Only the name", trace=3))
    reach = Reach.of(actor_for(member), workspace)
    assert [each.title for each in reach.sessions()] == ["Theirs"]
    assert reach.turns().count() == 1


def test_archiving_removes_an_agent_and_its_headers(pages, api, workspace):
    save(pages, workspace, ENDPOINT | {"headers": f"X-Key: {SECRET}"})
    pages.post(reverse("overview:archive_agent", args=[workspace.slug, Agent.objects.get().id]))
    assert api.get("/agents") == []
    assert Agent.objects.get().encrypted_headers == {}
