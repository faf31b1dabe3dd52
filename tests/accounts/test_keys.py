import re
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from apps.accounts.models import ApiKey, AuditEntry
from apps.accounts.services import create_workspace, set_switches
from tests.support.api import Api
from tests.support.factories import make_key, make_member, signed_in
from tests.support.otlp import Sender, chat


def ask_for_key(client, workspace, **given):
    data = {"name": "CI", "capabilities": ["evals:read"]} | given
    page = client.post(f"/w/{workspace.slug}/settings/keys/", data).text
    token = re.search(r"tsk_\w+_\w+", page)
    return Api(token[0]) if token else page


def test_a_key_is_shown_once_stored_hashed_and_dead_once_revoked(pages, workspace):
    api, url = ask_for_key(pages, workspace), f"/w/{workspace.slug}/settings/keys/"
    secret = api.key.rpartition("_")[2]
    assert secret not in pages.get(url).text + str(ApiKey.objects.values().get())
    assert "Never" in pages.get(url).text
    assert api.get("/datasets") == []
    assert "Never" not in pages.get(url).text
    pages.post(f"{url}{ApiKey.objects.get().id}/revoke/")
    assert "revoked" in api.get("/datasets", status=401)["error"]


def test_a_key_goes_to_the_sample_only_when_that_is_chosen(pages, workspace, elsewhere):
    sample = create_workspace(organization=workspace.organization, name="Sample", is_sample=True)
    url = f"/w/{sample.slug}/settings/keys/"
    assert f'<option value="{workspace.id}" selected>' in pages.get(url).text
    for name, chosen in (("Usual", ""), ("Sample", sample.id), ("Theirs", elsewhere.id)):
        pages.post(url, {"name": name, "capabilities": ["evals:read"], "workspace": chosen})
    made = ApiKey.objects.filter(name__in=("Usual", "Sample", "Theirs"))
    assert {key.name: key.workspace for key in made} == {"Usual": workspace, "Sample": sample}


def test_a_key_works_through_its_last_day(pages, workspace):
    today = timezone.localdate()
    assert "has passed" in ask_for_key(pages, workspace, expires_on=today - timedelta(days=1))
    api = ask_for_key(pages, workspace, expires_on=today)
    api.get("/datasets")
    ApiKey.objects.update(expires_at=timezone.now() - timedelta(hours=1))
    api.get("/datasets", 401)


def test_nobody_makes_a_key_beyond_their_rights(pages, owner, workspace):
    analyst, member = make_member(workspace, "analyst"), make_member(workspace)
    assert "valid choice" in ask_for_key(
        signed_in(analyst), workspace, capabilities=["evals:write"]
    )
    assert "only they" in ask_for_key(
        pages, workspace, owner=member.id, capabilities=["evals:write"]
    )
    assert "only read" in ask_for_key(pages, workspace, agents="a", capabilities=["traces:write"])
    ask_for_key(signed_in(member), workspace, kind="service", owner=owner.id)
    ask_for_key(pages, workspace, owner=member.id)
    assert list(ApiKey.objects.values_list("kind", "membership")) == [("personal", member.id)] * 2


def test_a_key_made_for_someone_else_ends_with_its_makers_role(pages, owner, workspace):
    admin = make_member(workspace, "admin")
    api = ask_for_key(signed_in(admin), workspace, owner=owner.id)
    api.get("/datasets")
    pages.post(f"/w/{workspace.slug}/settings/access/members/{admin.id}/remove/")
    api.get("/datasets", 401)


def test_a_service_key_works_only_while_its_owner_is_an_admin(workspace):
    admin = make_member(workspace, "admin")
    api = ask_for_key(signed_in(admin), workspace, kind="service")
    api.get("/datasets")
    admin.role = make_member(workspace).role
    admin.save()
    api.get("/datasets", 403)


@pytest.mark.parametrize(("kind", "limit"), [("personal", 3), ("service", 2)])
def test_a_key_over_its_rate_waits_for_the_next_minute(owner, workspace, monkeypatch, kind, limit):
    now = datetime.now(UTC).replace(second=15, microsecond=0)
    monkeypatch.setattr(timezone, "now", lambda: now)
    set_switches(personal_key_rate=3, service_key_rate=2)
    api = Api(make_key(owner, workspace, kind=kind))
    for _ in range(limit):
        api.get("/datasets")
    reply = api.client.get("/api/v1/evals/datasets")
    assert (reply.status_code, reply["Retry-After"]) == (429, "45")
    assert reply.json() == {
        "ok": False,
        "error": "rate_limited",
        "scope": "principal",
        "retryAfterMs": 45_000,
    }
    Sender(api.key)(*chat())
    set_switches(refuses_overruns=False)
    api.get("/datasets")
    assert AuditEntry.objects.filter(action="key.over_rate_limit").count() == 1
    set_switches(refuses_overruns=True)
    now += timedelta(seconds=45)
    api.get("/datasets")
