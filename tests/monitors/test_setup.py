import json
import re

import pytest
from django.urls import reverse

from apps.accounts.models import AuditEntry, Deployment
from apps.grading import library
from apps.monitors.models import Monitor
from apps.monitors.selectors import webhook_of
from apps.workflows.models import Workflow
from tests.monitors.conftest import FILE
from tests.support import factories
from tests.support.api import Api
from tests.support.factories import JUDGE, NUMBER, make_key, make_member, signed_in

CODE = {"name": "Short", "kind": "code_verifier", "code": "def check(answer, task): return True"}
AGENT_JUDGE = {"name": "Thorough", "kind": "agent_judge", "instructions": "Look closely."}
HOOK = "https://hooks.example.com/services/secret-path"


def target(kind="traces", **more):
    return {"targets": [{"kind": kind, "samplePercent": 25, **more}]}


def ids(monitors):
    return [each["id"] for each in monitors]


def share(workspace, definition):
    shared = workspace.organization.library_criteria
    return str(shared.create(name=definition["name"], definition=definition).id)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"definitions": [NUMBER]}, "“Right number” is an exact_match"),
        ({"definitions": [CODE]}, "needs its own passMark"),
        ({"definitions": [CODE | {"passMark": 1}]}, "Python criteria are off"),
        ({"definitions": [AGENT_JUDGE]}, "only from the library"),
        ({"definitions": []}, "at least one criterion"),
        ({"definitions": [JUDGE, JUDGE | {"name": "polite"}]}, "Two criteria are named"),
        ({"libraryCriteria": [{"id": "0" * 32}]}, "The library has no criterion"),
        ({"judgeModel": None}, "“Polite” needs a judge model"),
        ({"judgeModel": "nobody:m"}, "“Polite” has no usable model"),
        ({"dailyCapUsd": 1}, "openai:judge has no known price"),
        ({"dailyCapUsd": 0}, "dailyCapUsd"),
        ({"passMark": 70}, "passMark"),
        ({"passMark": None}, "passMark"),
        ({"targets": []}, "targets"),
        (target(samplePercent=0.5), "samplePercent"),
        (target("agent"), "Give the agent target an id"),
        (target(id="support"), "takes no id"),
        (target("workflow", id="Refunds"), "There is no workflow “Refunds”"),
        ({"emails": ["ann"]}, "“ann” is not an email address"),
        ({"webhookUrl": "hooks.example.com"}, "Give a full address"),
        ({"alerts": []}, "alerts"),
    ],
)
def test_a_bad_file_is_refused_with_its_reason(create, changes, said):
    assert said in json.dumps(create(400, **changes), ensure_ascii=False)
    assert not Monitor.objects.exists()


def test_targets_take_names_or_ids(create, api, workspace):
    agent, version = factories.make_agent(workspace), factories.make_skill_version(workspace)
    workflow = Workflow.objects.create(workspace=workspace, name="Refunds")
    given = {"agent": str(agent.id), "skill": str(version.skill_id), "workflow": "refunds"}
    targets = [{"kind": kind, "id": id, "samplePercent": 10} for kind, id in given.items()]
    made = create(targets=[*targets, *target("agent", id="support", tag="vip")["targets"]])
    assert [each["name"] for each in made["targets"]] == ["Clerk", "refunds", "Refunds", "support"]
    assert made["targets"][2]["id"] == str(workflow.id)
    other = create(name="Other")
    assert ids(api.get("/monitors")) == ids([other, made])
    assert ids(api.get("/monitors", workflow="Refunds")) == [made["id"]]


def test_an_edit_states_its_revision_and_a_pause_needs_none(create, api):
    path = f"/monitors/{create()['id']}"
    Monitor.objects.update(problem="The key is wrong.")
    changed = api.write(path, FILE | {"passMark": 0.9, "revision": 1}, 200, "PUT")
    assert (changed["revision"], changed["passMark"], changed["problem"]) == (2, 0.9, None)
    assert api.write(path, FILE | {"revision": 1}, 409, "PUT")["code"] == "MONITOR_CHANGED"
    api.write(path, FILE, 400, "PUT")
    assert api.write(f"{path}/pause", status=200) == changed | {"state": "paused"}
    assert api.write(f"{path}/resume", status=200) == changed == api.get(path)
    entry = AuditEntry.objects.get(action="monitor.changed")
    assert (entry.before, entry.after) == ({"passMark": 0.5}, {"passMark": 0.9})


def test_a_webhook_is_checked_when_it_changes_and_never_shown(create, api, pages, workspace):
    made = create(webhookUrl=HOOK)
    path, admin = (
        f"/monitors/{made['id']}",
        Api(make_key(make_member(workspace, "admin"), workspace)),
    )
    admin.write(path, FILE | {"revision": 1}, 200, "PUT")
    admin.write(path, FILE | {"revision": 2, "webhookUrl": HOOK}, 200, "PUT")
    refused = admin.write(path, FILE | {"revision": 3, "webhookUrl": f"{HOOK}2"}, 400, "PUT")
    assert "must first allow hooks.example.com" in refused["error"]
    assert webhook_of(Monitor.objects.get()) == HOOK
    shown = [made, refused, *Monitor.objects.values(), *AuditEntry.objects.values()]
    shown += [pages.get(made["path"] + each).text for each in ("", "edit/")]
    assert "secret-path" not in str(shown)
    assert made["webhookHost"] == "hooks.example.com"
    assert not api.write(path, FILE | {"revision": 3, "webhookUrl": ""}, 200, "PUT")["webhookHost"]


def test_agent_judges_alone_cannot_grade_a_workflow(create, workspace):
    Workflow.objects.create(workspace=workspace, name="Refunds")
    built_in = library.entries(workspace.organization)[0]
    bound = [{"id": share(workspace, AGENT_JUDGE), "weight": 2}]
    refunds = target("workflow", id="Refunds") | {"definitions": []}
    assert "nothing would grade" in create(400, libraryCriteria=bound, **refunds)["error"]
    made = create(libraryCriteria=[*bound, {"id": str(built_in.id)}], **refunds)
    assert made["libraryCriteria"] == [bound[0] | {"name": "Thorough"}]
    assert made["definitions"] == [built_in.definition.as_json()]


def test_the_library_keeps_what_a_monitor_binds_usable(create, api, pages, workspace):
    shared = share(workspace, JUDGE | {"name": "Kind"})
    made = create(libraryCriteria=[{"id": shared}])
    edit, remove = (
        reverse(f"grading:{e}_entry", args=[workspace.slug, shared]) for e in ("edit", "remove")
    )
    for change, said in ((NUMBER, "is an exact_match"), (JUDGE, "Two criteria are named")):
        assert re.search(f"The monitor “Live”.*{said}", pages.post(edit, change).text)
    assert "The monitor “Live”" in pages.post(remove, follow=True).text
    assert pages.post(edit, JUDGE | {"name": "Warm"}).status_code == 302
    assert api.get(f"/monitors/{made['id']}")["libraryCriteria"][0]["name"] == "Warm"
    assert api.write(f"/monitors/{made['id']}", None, 200, "DELETE")["state"] == "archived"
    pages.post(remove)
    assert not workspace.organization.library_criteria.exists()
    assert api.get("/monitors") == []


def test_writing_takes_all_traces_and_everything_takes_the_switch(create, api, pages, workspace):
    made, member = create(), make_member(workspace)
    theirs = Api(make_key(member, workspace, ["evals:read", "evals:write"]))
    assert "reads all traces" in theirs.write("/monitors", FILE, 403)["error"]
    assert ids(theirs.get("/monitors")) == [made["id"]]
    assert signed_in(member).post(f"{made['path']}pause/").status_code == 403
    workspace.organization.monitoring_enabled = False
    workspace.organization.save()
    assert api.get("/monitors", 403)["code"] == create(403)["code"] == "MONITORING_DISABLED"
    assert pages.get(made["path"]).status_code == 404


def test_a_refused_form_keeps_what_was_typed(create, pages):
    Deployment.objects.update_or_create(defaults={"python_criteria_enabled": True})
    edit = f"{create()['path']}edit/"
    typed = {"name": "Mine", "pass_mark": 1, "revision": 0, "target": "t", "own": "c"}
    typed |= {"t-kind": "agent", "t-sample_percent": 5} | {f"c-{k}": v for k, v in CODE.items()}
    page = pages.post(edit, typed).text
    assert all(each in page for each in ("Name the agent.", "criterion needs one", CODE["code"]))
    typed |= {"t-agent": "support", "c-passMark": 1}
    stale = pages.post(edit, typed)
    assert (stale.status_code, Monitor.objects.get().name) == (409, "Live")
    assert 'name="revision" value="1"' in stale.text
    assert pages.post(edit, typed | {"revision": 1}).status_code == 302
    assert Monitor.objects.get().targets.get().name == "support"
