import csv
import io
import re
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from apps.accounts.models import Invitation, Membership, Organization, User
from apps.accounts.services import set_switches
from tests.support import factories
from tests.support.api import Api
from tests.support.factories import PASSWORD, make_key, make_member, signed_in
from tests.support.otlp import chat

LINK = re.compile(r"/invitation/\w+/")


def settings_url(workspace, rest):
    return f"/w/{workspace.slug}/settings/{rest}/"


def role(workspace, kind):
    return workspace.organization.roles.get(kind=kind).id


def invite(client, workspace, emails, kind="analyst", **given):
    data = {
        "invite-emails": emails,
        "invite-role": role(workspace, kind),
        "invite-workspaces": workspace.id,
    }
    return client.post(settings_url(workspace, "access"), data | given).text


def test_an_invitation_makes_one_account_once(pages, workspace, mailoutbox):
    (link,) = LINK.findall(invite(pages, workspace, '"Doe, Jo" <New@Example.com>'))
    assert "too common" in Client().post(link, {"password": "password"}).text
    assert "no Evals access yet" in Client().post(link, {"password": PASSWORD}, follow=True).text
    member = Membership.objects.get(user__email="new@example.com")
    assert (member.role.kind, list(member.workspaces.all()), mailoutbox) == (
        "analyst",
        [workspace],
        [],
    )
    assert Client().post(link, {"password": "another long one"}).status_code == 404
    assert Client().get("/accounts/signup/").status_code == 404


def test_an_invitation_never_takes_over_an_account(pages, workspace, elsewhere):
    stranger = elsewhere.organization.memberships.get()
    (link,) = LINK.findall(invite(pages, workspace, stranger.user.email))
    for other in (Client(), pages):
        other.post(link, {"password": "a stolen account"})
    assert User.objects.get(id=stranger.user_id).check_password(PASSWORD)
    assert stranger.user.memberships.count() == 1
    signed_in(stranger).post(link)
    assert stranger.user.memberships.count() == 2


def test_an_invitation_ends_with_age_withdrawal_or_its_senders_role(pages, workspace):
    admin = make_member(workspace, "admin")
    old, withdrawn = LINK.findall(invite(pages, workspace, "a@example.com, b@example.com"))
    (orphan,) = LINK.findall(invite(signed_in(admin), workspace, "c@example.com", "admin"))
    Invitation.objects.filter(email="a@example.com").update(
        created_at=timezone.now() - timedelta(days=8)
    )
    pages.post(
        settings_url(
            workspace,
            f"access/invitations/{Invitation.objects.get(email='b@example.com').id}/revoke",
        )
    )
    pages.post(
        settings_url(workspace, f"access/members/{admin.id}"),
        {"role": role(workspace, "member"), "workspaces": workspace.id},
    )
    assert [Client().get(link).status_code for link in (old, withdrawn, orphan)] == [404] * 3


def test_ids_of_another_organization_are_refused_in_a_form(pages, workspace, elsewhere):
    for given in ({"invite-role": role(elsewhere, "admin")}, {"invite-workspaces": elsewhere.id}):
        assert "valid choice" in invite(pages, workspace, "a@example.com", **given)
    assert not Invitation.objects.exists()


def test_only_an_owner_touches_owners_and_the_last_one_stays(pages, owner, workspace):
    admin = make_member(workspace, "admin")
    as_admin, url = signed_in(admin), settings_url(workspace, f"access/members/{owner.id}")
    assert "Only an owner" in invite(as_admin, workspace, "a@example.com", "owner")
    assert "Only an owner" in as_admin.post(f"{url}remove/", follow=True).text
    promotion = (
        settings_url(workspace, f"access/members/{admin.id}"),
        {"role": role(workspace, "owner")},
    )
    assert "Only an owner" in as_admin.post(*promotion).text
    assert "last owner" in pages.post(f"{url}remove/", follow=True).text
    assert "last owner" in pages.post(url, {"role": role(workspace, "admin")}).text
    pages.post(*promotion)
    assert "only administrator" in as_admin.post(f"{url}remove/", follow=True).text
    pages.post(settings_url(workspace, "deployment/administrators"), {"email": admin.user.email})
    key = Api(make_key(owner, workspace))
    as_admin.post(f"{url}remove/")
    key.get("/datasets", 401)
    assert pages.get(f"/w/{workspace.slug}/").status_code == 404


def test_a_role_of_the_admins_own_is_made_switched_and_deleted(pages, workspace):
    pages.post(settings_url(workspace, "access"), {"role-name": "Auditor"})
    url = settings_url(workspace, f"access/roles/{role(workspace, 'custom')}")
    member = make_member(workspace, "custom", granted=False)
    for capability in ("evals:read", "traces:read", "administer"):
        pages.post(f"{url}?capability={capability}", {"on": "on"})
    theirs = signed_in(member)
    assert theirs.get(f"/w/{workspace.slug}/traces/cost/").status_code == 200
    assert theirs.get(settings_url(workspace, "access")).status_code == 403
    assert "another role first" in pages.post(f"{url}delete/", follow=True).text
    member.delete()
    assert "Auditor" not in pages.post(f"{url}delete/", follow=True).text


def test_a_member_reads_their_own_chats_only(send, workspace):
    member = make_member(workspace)
    send(
        *chat("Mine", user_id=member.user.email.upper()), *chat("Theirs", trace=2, user_id="other")
    )
    send(
        *chat("Shared", trace=3, session="s", user_id=member.user.email),
        *chat("Theirs", trace=4, session="s"),
    )
    api = Api(make_key(member, workspace))
    assert [each["title"] for each in api.walk("/traces/sessions")] == ["Mine"]
    assert [each["requests"] for each in api.get("/analytics/series")["items"]] == [1]
    dataset = factories.make_dataset(workspace)
    api.write(f"/datasets/{dataset.id}/items/from-traces", {"traceIds": [f"{2:032x}"]}, 404)
    url = f"/w/{workspace.slug}/datasets/from-traces/?turn={2:032x}"
    assert "Theirs" not in signed_in(member).post(url, {"dataset": dataset.id}, follow=True).text


def test_the_administrator_founds_an_organization_and_stays_out_of_it(pages, workspace, models):
    data = {"organization-name": "Second", "organization-owner_email": "second@example.com"}
    (link,) = LINK.findall(pages.post(settings_url(workspace, "deployment"), data).text)
    theirs = Client()
    assert "Overview" in theirs.post(link, {"password": PASSWORD}, follow=True).text
    second = Organization.objects.get(name="Second").workspaces.get()
    assert pages.get(f"/w/{second.slug}/").status_code == 404
    assert "From the environment" not in theirs.get(settings_url(second, "providers")).text
    change = settings_url(workspace, "deployment/organization")
    pages.post(change, {"id": second.organization_id, "shares": "on"})
    assert "From the environment" in theirs.get(settings_url(second, "providers")).text
    assert not LINK.search(
        pages.post(
            change, {"id": second.organization_id, "owner_email": "me@example.com"}, follow=True
        ).text
    )


def test_only_a_fellow_member_is_made_an_administrator(pages, workspace, elsewhere):
    url = settings_url(workspace, "deployment/administrators")
    assert "not a member" in pages.post(url, {"email": "stranger@example.com"}, follow=True).text


def test_the_plain_engine_refuses_criteria_with_the_reason(api, workspace, models):
    graded, bare = (
        factories.make_dataset(workspace, criteria=each) for each in ([factories.NUMBER], [])
    )
    set_switches(task_engine="plain")
    refusals = (
        api.write(f"/datasets/{bare.id}/criteria", {"definitions": [factories.JUDGE]}, 400, "PUT"),
        api.write(
            f"/datasets/{bare.id}/items", {"prompt": "a", "criteria": [factories.NUMBER]}, 400
        ),
        api.write(f"/benchmarks/{factories.make_benchmark(graded).id}/runs", status=400),
    )
    assert all("task engine is plain" in each["error"] for each in refusals)
    api.write(f"/benchmarks/{factories.make_benchmark(bare).id}/runs")
    api.write(f"/datasets/{graded.id}/criteria", {"definitions": []}, 200, "PUT")


def test_the_audit_log_says_who_changed_what_and_exports_it(pages, workspace, elsewhere):
    for password in ("wrong", PASSWORD):
        Client().post("/accounts/login/", {"login": "owner@example.com", "password": password})
    pages.post(
        settings_url(workspace, f"access/roles/{role(workspace, 'analyst')}")
        + "?capability=evals:read",
        {"on": "on"},
    )
    pages.post(
        settings_url(workspace, "general"),
        {"organization-name": "=Renamed", "organization-workflows_enabled": "on"},
    )
    pages.post(
        settings_url(workspace, "providers/new"),
        {"kind": "openai", "name": "own", "secret": "the-secret"},
    )
    pages.post(settings_url(workspace, "keys"), {"name": "CI", "capabilities": "evals:read"})
    pages.post(f"/w/{workspace.slug}/datasets/{factories.make_dataset(workspace).id}/archive/")
    pages.get(f"/w/{workspace.slug}/traces/export/")

    def exported(**query):
        text = (
            pages.get(settings_url(workspace, "audit/export"), query).getvalue().decode("utf-8-sig")
        )
        return list(csv.DictReader(io.StringIO(text)))[::-1]

    rows = exported()
    assert [row["action"] for row in rows] == [
        *("sign_in.failed", "sign_in.succeeded", "role.changed", "organization.changed"),
        *(
            "provider.added",
            "key.created",
            "dataset.archived",
            "traces.exported",
            "audit_log.exported",
        ),
    ]
    assert {row["who"] for row in rows} == {"owner@example.com"}
    assert (rows[2]["before"], rows[2]["after"]) == (
        '{"Evals access": false}',
        '{"Evals access": true}',
    )
    assert ('"monitoring_enabled": false' in rows[3]["after"], rows[-1]["subject"]) == (
        True,
        "'=Renamed",
    )
    assert len(exported(action="sign_in")) == 2
    assert exported(until="2020-01-01") == []
    assert (
        "role.changed"
        not in signed_in(elsewhere.organization.memberships.get())
        .get(settings_url(elsewhere, "audit"))
        .text
    )


@pytest.mark.parametrize("by", ["email", "command"])
def test_a_reset_link_works_once_and_ends_other_sign_ins(
    pages, owner, settings, mailoutbox, capsys, by
):
    settings.SENDS_EMAIL, settings.ALLOWED_HOSTS = True, ["*"]
    client = Client()
    if by == "email":
        for email in ("nobody@example.com", "OWNER@example.com"):
            assert (
                client.post(
                    "/accounts/reset/", {"email": email}, headers={"Host": "other.example"}
                ).status_code
                == 302
            )
        (text,) = [mail.body for mail in mailoutbox]
    else:
        call_command("reset_password", "owner@example.com")
        text = capsys.readouterr().out
    link = re.search(r"http://127.0.0.1:8000(/\S+)", text)[1]
    client.post(
        client.get(link)["Location"],
        dict.fromkeys(("password1", "password2"), "a new long password"),
    )
    assert User.objects.get(id=owner.user_id).check_password("a new long password")
    assert "no longer works" in Client().get(link, follow=True).text
    assert pages.get("/")["Location"].startswith("/accounts/login/")


def test_guessing_passwords_is_slowed(client, owner):
    for _ in range(5):
        client.post("/accounts/login/", {"login": "owner@example.com", "password": "a guess"})
    reply = client.post("/accounts/login/", {"login": "owner@example.com", "password": PASSWORD})
    assert "Too many failed login attempts" in reply.text
