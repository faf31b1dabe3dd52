import pytest
from django.db import transaction
from django.test import Client

from apps.accounts.models import KEY_CAPABILITIES, Capability, Membership, User
from apps.accounts.services import create_workspace
from tests.accounts.routes import api_routes, fill, page_routes
from tests.support.factories import make_key

PAGES = list(page_routes())
IN_WORKSPACE = [route for route in PAGES if route.rule and route.rule.in_workspace]
PUBLIC = {"/healthz", "/setup/<slug:token>/", "/accounts/login/", "/accounts/logout/"}


@pytest.fixture
def ids(workspace, models):
    return fill(workspace)


def statuses(client, url, methods=("GET", "POST")):
    """What each allowed method answers. Nothing that it changes is kept."""
    found = set()
    for method in methods:
        with transaction.atomic():
            found.add(client.generic(method, url, "{}", "application/json").status_code)
            transaction.set_rollback(True)
    return found - {405}


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client


def with_key(key):
    return Client(headers={"Authorization": f"Bearer {key}"})


def test_every_route_declares_a_rule():
    assert [str(route) for route in PAGES if route.rule is None] == []
    open_to_all = {r.pattern for r in PAGES if not (r.rule.signed_in or r.rule.own_secret)}
    assert open_to_all == PUBLIC


def test_nobody_gets_in_without_signing_in(ids, client):
    for route in PAGES:
        if route.rule.signed_in:
            for reply in (client.get(route.url(ids)), client.post(route.url(ids))):
                assert reply.headers["Location"].startswith("/accounts/login/"), route
            assert client.get(route.url(ids), headers={"HX-Request": "true"}).status_code == 401
        elif route.rule.own_secret:
            assert statuses(client, route.url(ids)) == {401}, route


def test_the_owner_can_use_every_page(ids, pages):
    for route in IN_WORKSPACE:
        found = statuses(pages, route.url(ids))
        assert found, route
        assert found <= {200, 302}, route


@pytest.mark.parametrize("held", [[], [Capability.READ], [Capability.READ, Capability.WRITE]])
def test_a_member_is_admitted_by_capability(ids, workspace, held):
    role = workspace.organization.roles.get(kind="member")
    role.capabilities = held
    role.save()
    user = User.objects.create(email="member@example.com")
    membership = Membership.objects.create(organization=role.organization, user=user, role=role)
    client = signed_in(user)
    for route in IN_WORKSPACE:
        assert statuses(client, route.url(ids)) == {404}, route
    membership.workspaces.add(workspace)
    for route in IN_WORKSPACE:
        refused = route.rule.capability not in (None, *held)
        assert (statuses(client, route.url(ids)) == {403}) == refused, route


def test_another_organization_finds_nothing(ids, elsewhere):
    stranger = elsewhere.organization.memberships.get()
    client, api = signed_in(stranger.user), with_key(make_key(stranger, elsewhere))
    for route in IN_WORKSPACE:
        assert statuses(client, route.url(ids)) == {404}, route
        if route.names_an_object:
            assert statuses(client, route.url(ids | {"workspace": elsewhere.slug})) == {404}, route
    for route in api_routes():
        if route.names_an_object:
            assert statuses(api, route.url(ids), [route.method]) <= {400, 404}, route
        elif route.method == "GET":
            assert not any(
                str(id) in api.get(route.url(ids)).text for id in ids.values() if id != 1
            )


def test_a_key_needs_its_capability_and_its_workspace(ids, owner, workspace):
    other = create_workspace(organization=workspace.organization, name="Other")
    outsider, insider = (with_key(make_key(owner, each)) for each in (other, workspace))
    for route in api_routes():
        url, method = route.url(ids), [route.method]
        lacking = make_key(owner, workspace, set(KEY_CAPABILITIES) - {route.rule})
        assert statuses(Client(), url, method) == {401}, route
        assert statuses(with_key(lacking[:-1] + "x"), url, method) == {401}, route
        assert statuses(with_key(lacking), url, method) == {403}, route
        if route.method == "GET":
            assert statuses(insider, url, method) == {200}, route
            assert statuses(insider, url, ["POST", "PUT", "DELETE"]) == set(), route
            assert statuses(outsider, url, method) == {404 if route.names_an_object else 200}, route
