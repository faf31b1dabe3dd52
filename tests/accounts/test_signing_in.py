import pytest
from django.urls import reverse

from apps.accounts.models import User
from apps.accounts.services import setup_token
from tests.support.factories import PASSWORD

OWNER = {
    "organization": "Example Co",
    "email": "Owner@Example.com",
    "password": PASSWORD,
    "evals_enabled": "on",
}


@pytest.mark.django_db
def test_the_first_owners_link_works_once(client):
    link = reverse("first_owner", args=[setup_token()])
    assert client.post(reverse("first_owner", args=["guess"]), OWNER).status_code == 404
    assert "checked" in client.get(link).text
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
