"""Tries every route and method as everyone, against a table of what each may do."""

import pytest
from django.db import transaction
from django.test import Client

from apps.accounts.models import KEY_CAPABILITIES, ApiKey, Feature, Organization, Role
from apps.accounts.services import create_workspace, set_switches
from tests.accounts.routes import PRIVATE, api_routes, fill, page_routes
from tests.support.factories import make_key, make_member, signed_in

READ, WRITE, SEND = "evals:read", "evals:write", "traces:write"
TRACES, CHATS, ADMINISTER = "traces:read", "chats:add", "administer"
MANAGE = "workflows:manage"
EVERYTHING = {READ, WRITE, SEND, TRACES, CHATS, ADMINISTER, "review", MANAGE}
# With Evals access, and without.
HELD = {
    "owner": (EVERYTHING, EVERYTHING),
    "admin": (EVERYTHING, EVERYTHING),
    "member": ({READ, WRITE, SEND, CHATS}, set()),
    "reviewer": ({READ, "review"}, {"review"}),
    "analyst": ({READ, TRACES, CHATS, MANAGE}, set()),
    "custom": ({READ}, set()),
}
PUBLIC = {
    *("/healthz", "/setup/<slug:token>/", "/invitation/<slug:token>/"),
    *("/accounts/login/", "/accounts/logout/", "/accounts/reset/", "/accounts/reset/sent/"),
    *("/accounts/reset/done/", "/accounts/reset/<str:uidb36>/<str:key>/"),
    *("/accounts/<slug:provider_id>/login/", "/accounts/<slug:provider_id>/callback/"),
}
# What any member may open or post to: each concerns only what is their own.
OPEN_TO_MEMBERS = {
    *("start/", "settings/keys/", "settings/keys/<uuid:key_id>/revoke/"),
    "operations/<uuid:operation_id>/",
}
OPEN_TO_KEYS = {"/api/v1/evals/feedback/enabled", "/api/v1/evals/feedback/schemas"}
# Whoever may see an answer may say what they think of it.
READERS_MAY_POST = {
    "review/feedback/sessions/<uuid:session_id>/",
    "review/feedback/runs/<uuid:run_id>/<int:number>/<int:cell>/",
}
PAGES, ENDPOINTS = list(page_routes()), list(api_routes())
IN_WORKSPACE = [route for route in PAGES if route.rule and route.rule.in_workspace]
INTAKE = [
    route for route in PAGES if route.rule and route.rule.own_secret and route.rule.capability
]
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


@pytest.fixture
def ids(workspace, models):
    return fill(workspace)


def replies(client, url, methods=METHODS):
    """Status and body of each allowed method, and of GET as a fragment. No change is kept."""
    found = []
    tries = [(method, {}) for method in methods] + [("GET", {"HX-Request": "true"})] * (
        "GET" in methods
    )
    for method, headers in tries:
        with transaction.atomic():
            reply = client.generic(method, url, "{}", "application/json", headers=headers)
            found.append((reply.status_code, reply.getvalue().decode(errors="replace")))
            transaction.set_rollback(True)
    return [each for each in found if each[0] != 405]


def statuses(client, url, methods=METHODS):
    return {status for status, _ in replies(client, url, methods)}


def needs(route):
    """Workflows and monitors read everyone's chats, so some routes ask more than their rule."""
    needed, is_write = {route.rule.capability} - {None}, route.rule.capability == WRITE
    if route.method and route.rule.feature == Feature.WORKFLOWS:
        needed |= {TRACES, MANAGE} if is_write else {TRACES}
    if is_write and route.names("/monitors"):
        needed.add(TRACES)
    return needed


def with_key(key):
    return Client(headers={"Authorization": f"Bearer {key}"})


def test_every_route_declares_a_rule():
    assert [str(route) for route in PAGES + ENDPOINTS if route.rule is None] == []
    assert {r.pattern for r in PAGES if not (r.rule.signed_in or r.rule.own_secret)} == PUBLIC
    unguarded = {r.pattern.split("/", 3)[3] for r in IN_WORKSPACE if not r.rule.capability}
    assert unguarded == OPEN_TO_MEMBERS
    assert {
        str(r) for r in ENDPOINTS if r.rule.capability != (READ if r.method == "GET" else WRITE)
    } == {*(f"GET {each}" for each in OPEN_TO_KEYS), "POST /api/v1/feedback"}


def test_no_endpoint_is_hidden_behind_another_routers_path(ids, api):
    for route in ENDPOINTS:
        assert statuses(api.client, route.url(ids), [route.method]), route  # Empty after a 405.


def test_nobody_gets_in_without_signing_in(ids, client):
    for route in PAGES:
        if route.rule.signed_in:
            for method in METHODS:
                assert client.generic(method, route.url(ids))["Location"].startswith(
                    "/accounts/login/"
                ), route
            assert client.get(route.url(ids), headers={"HX-Request": "true"}).status_code == 401
        elif route.rule.own_secret:
            assert statuses(client, route.url(ids)) == {401}, route
    for route in ENDPOINTS:
        assert statuses(client, route.url(ids), [route.method]) == {401}, route


def test_a_cookie_opens_no_api_and_a_key_no_page(ids, pages, api):
    for route in ENDPOINTS + INTAKE:
        assert statuses(pages, route.url(ids)) == {401}, route
    for route in IN_WORKSPACE:
        assert statuses(api.client, route.url(ids), ["GET"]) == {302, 401}, route


def test_the_deployments_administrator_can_use_every_page(ids, pages):
    for route in IN_WORKSPACE:
        found = statuses(pages, route.url(ids))
        assert found, route
        assert found <= {200, 302}, route
        assert not statuses(pages, route.url(ids), METHODS[2:]), route  # So others try only two.
        if route.rule.capability == READ and not route.names(*READERS_MAY_POST):
            assert not statuses(pages, route.url(ids), METHODS[1:]), route  # It changes nothing.


def test_every_form_needs_its_token(ids, owner):
    client = signed_in(owner, enforce_csrf_checks=True)
    for route in PAGES:
        if not route.rule.own_secret:
            assert client.post(route.url(ids)).status_code == 403, route


@pytest.mark.parametrize(
    ("kind", "granted"),
    [(kind, False) for kind in HELD] + [(kind, True) for kind, (a, b) in HELD.items() if a != b],
)
def test_each_role_is_admitted_to_what_it_holds(ids, workspace, kind, granted):
    member = make_member(workspace, "admin")
    key = with_key(make_key(member, workspace))  # Made while its owner could do everything.
    member.role = make_member(workspace, kind, granted=granted).role
    member.save()
    client, held = signed_in(member), HELD[kind][not granted]
    trials = [(client, route, METHODS[:2]) for route in IN_WORKSPACE]
    trials += [(key, route, [route.method or "POST"]) for route in ENDPOINTS + INTAKE]
    for caller, route, methods in trials:
        answers = replies(caller, route.url(ids), methods)
        found = {status for status, _ in answers}
        if not needs(route) <= held:
            assert found == {403}, route
        elif route.names("session_id", "trace_id", "view_id") and TRACES not in held:
            assert found == {404}, route
        else:
            assert found <= {
                200,
                201,
                302,
                400,
                422,
                *[404] * route.names("key_id", "operation_id", "rating_id"),
            }, route
        if TRACES not in held:
            assert not any(PRIVATE in body or "customer-1" in body for _, body in answers), route


def test_a_member_finds_nothing_in_a_workspace_they_are_not_in(ids, workspace):
    other = create_workspace(organization=workspace.organization, name="Other")
    assert_finds_nothing(ids, make_member(other, "analyst"), other, refusals={403, 404})


def test_a_full_admin_of_another_organization_finds_nothing(ids, elsewhere):
    assert_finds_nothing(ids, elsewhere.organization.memberships.get(), elsewhere, refusals={404})


def assert_finds_nothing(ids, stranger, theirs, refusals):
    capabilities = KEY_CAPABILITIES if stranger.role.administers else [READ]
    client = signed_in(stranger)
    api = with_key(make_key(stranger, theirs, capabilities, all_workspaces=True))
    secrets = [PRIVATE, *(str(value) for name, value in ids.items() if name.endswith("_id"))]
    if stranger.organization.library_criteria.exists():  # All its workspaces share the library.
        secrets.remove(str(ids["criterion_id"]))
    for route in IN_WORKSPACE:
        assert statuses(client, route.url(ids), METHODS[:2]) == {404}, route
    for route in IN_WORKSPACE + ENDPOINTS:
        caller, methods = (api, [route.method]) if route.method else (client, METHODS[:2])
        for status, body in replies(caller, route.url(ids | {"workspace": theirs.slug}), methods):
            if route.names():
                assert status in refusals | ({400, 422} if route.method else set()), route
            else:
                assert not any(each in body for each in secrets), route


@pytest.mark.parametrize("kind", ApiKey.Kind.values)
def test_a_key_needs_its_capability_and_its_workspace(ids, owner, workspace, kind):
    other = create_workspace(organization=workspace.organization, name="Other")
    outsider, insider = (with_key(make_key(owner, each, kind=kind)) for each in (other, workspace))
    for route in ENDPOINTS + INTAKE:
        url, method = route.url(ids), [route.method or "POST"]
        lacking = make_key(
            owner, workspace, set(KEY_CAPABILITIES) - {route.rule.capability}, kind=kind
        )
        assert statuses(with_key(lacking[:-1] + "x"), url, method) == {401}, route
        assert statuses(with_key(lacking), url, method) == {
            403 if route.rule.capability else 200
        }, route
        if route.method == "GET":
            assert statuses(insider, url, METHODS if route.names("/evals/") else method) == {200}, (
                route
            )
            assert statuses(outsider, url, method) == {404 if route.names() else 200}, route


@pytest.mark.parametrize("agent", ["support", "another"])
def test_a_key_for_an_agent_reads_only_its_traces(ids, owner, workspace, agent):
    key, seen = with_key(make_key(owner, workspace, [READ], agents=[agent])), ""
    for route in ENDPOINTS + INTAKE:
        answers = replies(key, route.url(ids), [route.method or "POST"])
        is_open = route.method == "GET" and route.names("/evals/traces/", *OPEN_TO_KEYS)
        expected = 403 if not is_open else 404 if route.names() and agent != "support" else 200
        assert {status for status, _ in answers} == {expected}, route
        seen += "".join(body for _, body in answers)
    assert (PRIVATE in seen, "customer-1" in seen, "right" in seen) == (agent == "support",) * 2 + (
        False,
    )


def test_while_evals_is_off_its_pages_are_gone_and_its_apis_refuse(ids, pages, api):
    set_switches(evals_enabled=False)
    for route in IN_WORKSPACE:
        is_evals = route.rule.capability not in (None, ADMINISTER, "deploy")
        assert (statuses(pages, route.url(ids), METHODS[:2]) == {404}) == is_evals, route
    for route in ENDPOINTS + INTAKE:
        expected = 403 if route.rule.capability else 200
        assert statuses(api.client, route.url(ids), [route.method or "POST"]) == {expected}, route
    assert api.get("/feedback/enabled") == {"enabled": False}
    start = pages.get("/", follow=True).text
    assert ("Evals is turned off" in start, "Datasets" in start) == (True, False)


@pytest.mark.parametrize("feature", Feature)
def test_while_a_switch_is_off_its_pages_are_gone_and_its_endpoints_refuse(
    ids, pages, api, feature
):
    Organization.objects.update(**{feature: False})
    section, *others = {
        Feature.MONITORING: ["/monitors", "/evals/criteria", "/manage/criteria"],
        Feature.WORKFLOWS: ["/workflows"],
    }[feature]
    for route in IN_WORKSPACE + ENDPOINTS:
        assert (route.rule.feature == feature) == route.names(section, *others), route
    for route in IN_WORKSPACE:
        answers = replies(pages, route.url(ids), METHODS[:2])
        assert ({status for status, _ in answers} == {404}) == route.names(section), route
        assert not any(f"{ids['workspace']}{section}/" in body for _, body in answers), route
    for route in ENDPOINTS:
        ((status, body), *_) = replies(api.client, route.url(ids), [route.method])
        is_refused = status == 403 and f"{feature.name}_DISABLED" in body
        assert is_refused == route.names(section, *others), route


def test_the_table_covers_every_kind_of_role():
    assert set(HELD) == set(Role.Kind.values)
