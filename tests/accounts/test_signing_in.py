import re

import pytest
from django.urls import reverse

from apps.accounts.models import ApiKey, User
from apps.accounts.services import setup_token
from tests.support.api import Api
from tests.support.factories import PASSWORD

OWNER = {"organization": "Example Co", "email": "Owner@Example.com", "password": PASSWORD}


@pytest.mark.django_db
def test_the_first_owners_link_works_once(client):
    link = reverse("first_owner", args=[setup_token()])
    assert client.post(reverse("first_owner", args=["guess"]), OWNER).status_code == 404
    assert "Overview" in client.post(link, OWNER, follow=True).text
    assert User.objects.get().is_deployment_admin
    assert client.post(link, OWNER | {"email": "second@example.com"}).status_code == 404


@pytest.mark.django_db
def test_a_weak_password_is_refused_and_the_rest_is_kept(client):
    page = client.post(
        reverse("first_owner", args=[setup_token()]), OWNER | {"password": "password"}
    )
    assert "too common" in page.text
    assert 'value="Example Co"' in page.text
    assert not User.objects.exists()


@pytest.mark.parametrize(("password", "status"), [(PASSWORD, 302), ("not the password", 200)])
def test_signing_in_ignores_the_case_of_the_email(client, owner, password, status):
    reply = client.post("/accounts/login/", {"login": "OWNER@example.com", "password": password})
    assert reply.status_code == status


def test_a_key_is_shown_once_stored_hashed_and_dead_once_revoked(pages, workspace):
    url = reverse("accounts:keys", args=[workspace.slug])
    shown = pages.post(url, {"name": "CI", "capabilities": ["evals:read"]}).text
    token = re.search(r"tsk_\w+_\w+", shown)[0]
    secret = token.rpartition("_")[2]
    assert secret not in pages.get(url).text
    assert secret not in str(ApiKey.objects.values().get())
    assert Api(token).get("/datasets") == []
    pages.post(reverse("accounts:revoke_key", args=[workspace.slug, ApiKey.objects.get().id]))
    assert "revoked" in Api(token).get("/datasets", status=401)["error"]
