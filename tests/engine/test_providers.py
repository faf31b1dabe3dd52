import socket
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError
from django.urls import reverse

from apps.agents.models import Provider
from apps.agents.providers import providers_of
from apps.core.addresses import validate_address
from apps.engine.failures import CallError, Cause
from apps.engine.services import try_model
from apps.engine.transport import guarded_socket
from apps.traces.models import Call
from tests.support.model_server import Reply

SECRET = "planted-provider-secret"
KINDS = [
    ("openai", {}, "/chat/completions", "authorization"),
    ("compatible", {}, "/chat/completions", "authorization"),
    ("azure", {}, "/openai/v1/chat/completions", "authorization"),
    ("azure", {"api_version": "2024-10-21"}, "/openai/deployments/m/chat/completions", "api-key"),
    ("anthropic", {}, "/v1/messages", "authorization"),
    ("gemini", {}, "/v1beta/models/m:generateContent", "x-goog-api-key"),
    ("bedrock", {"region": "us-east-1"}, "/model/m/converse", "authorization"),
]


@pytest.fixture
def add_provider(pages, workspace, models):
    def add(kind, **fields):
        form = {"kind": kind, "name": "ours", "base_url": models.url, "secret": SECRET} | fields
        reply = pages.post(reverse("agents:new_provider", args=[workspace.slug]), form)
        assert reply.status_code == 302, reply.context["form"].errors

    return add


def press_test(pages, workspace, model):
    url = reverse("engine:try_provider", args=[workspace.slug])
    return pages.post(url, {"provider": "ours", "model": model}).text


@pytest.mark.parametrize(("kind", "fields", "path", "header"), KINDS)
def test_each_kind_is_called_its_own_way_with_only_its_own_key(
    add_provider, pages, workspace, models, monkeypatch, kind, fields, path, header
):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "from-the-environment")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: from-the-environment")
    models["m"] = "OK then"
    add_provider(kind, **fields)
    assert "OK then" in press_test(pages, workspace, "m")
    (request,) = models.requests
    assert request.path.partition("?")[0] == path
    assert SECRET in request.headers[header]
    assert "from-the-environment" not in str(request.headers)
    assert Call.objects.get().usage[:2] == (100, 10)
    assert SECRET not in str(Provider.objects.values().get())


@pytest.mark.parametrize(("kind", "fields"), [each[:2] for each in KINDS])
@pytest.mark.parametrize(("status", "cause"), [(401, Cause.SETUP), (503, Cause.OUTAGE)])
def test_a_refusal_is_tried_once_and_keeps_the_providers_words(
    add_provider, workspace, models, kind, fields, status, cause
):
    models["m"] = Reply(f"No good: {SECRET}", status)
    add_provider(kind, **fields)
    with pytest.raises(CallError, match=r"No good: \[key\]") as refusal:
        try_model(workspace=workspace, name="ours:m")
    assert (refusal.value.cause, len(models.requests)) == (cause, 1)


@pytest.mark.parametrize(
    ("kind", "model", "usage", "counts", "cost"),
    [
        (
            "gemini",
            "gemini-2.5-flash",
            {"promptTokenCount": 324, "candidatesTokenCount": 1364, "thoughtsTokenCount": 495},
            (324, 1859, 0, 0, 495),
            324 * Decimal("0.3") + 1859 * Decimal("2.5"),
        ),
        (
            "anthropic",
            "claude-sonnet-4-5",
            {
                "input_tokens": 5,
                "output_tokens": 10,
                "cache_read_input_tokens": 128_955,
                "cache_creation_input_tokens": 1253,
            },
            (130_213, 10, 128_955, 1253, 0),
            5 * 3 + 128_955 * Decimal("0.3") + 1253 * Decimal("3.75") + 10 * 15,
        ),
    ],
)
def test_each_token_is_priced_once(
    add_provider, workspace, models, kind, model, usage, counts, cost
):
    models[model] = Reply("OK", usage=usage)
    add_provider(kind)
    try_model(workspace=workspace, name=f"ours:{model}")
    call = Call.objects.get()
    assert (call.usage, call.cost) == (counts, cost / 1_000_000)


def test_a_redirect_is_not_followed(add_provider, pages, workspace, models):
    models["m"] = Reply("Moved", 307, {"Location": f"{models.url}/elsewhere"})
    add_provider("compatible")
    assert "307" in press_test(pages, workspace, "m")
    assert len(models.requests) == 1


def test_a_saved_key_does_not_follow_a_new_address(add_provider, pages, workspace, models):
    add_provider("compatible")
    url = reverse("agents:edit_provider", args=[workspace.slug, Provider.objects.get().id])
    page = pages.post(url, {"kind": "compatible", "name": "ours", "base_url": f"{models.url}/new"})
    assert "Enter it again" in page.text
    assert Provider.objects.get().base_url == models.url


def test_the_environments_providers_serve_the_first_organization_only(workspace, elsewhere, models):
    assert "openai" in providers_of(workspace.organization)
    assert "openai" not in providers_of(elsewhere.organization)


@pytest.mark.parametrize("host", ["169.254.1.1", "[fe80::1]", "[::ffff:169.254.1.1]", "2851995905"])
def test_a_link_local_address_is_refused_without_connecting(host):
    with pytest.raises(ValidationError, match="never called"):
        validate_address(f"http://{host}/v1")


def test_a_name_that_resolves_to_a_link_local_address_gets_no_socket():
    with pytest.raises(OSError, match="never called"):
        guarded_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", ("169.254.1.1", 80)))
