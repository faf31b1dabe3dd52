"""Access rules for the JSON APIs."""

import base64
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer
from pydantic import BaseModel, Field, Json

from apps.accounts.actors import Actor, actor_of_key
from apps.accounts.keys import note_use
from apps.accounts.models import Capability, Feature, Workspace
from apps.core.api import Schema, invalid, json_response
from apps.core.errors import ApiError, RateLimitedError
from apps.core.idempotency import reply_once
from apps.core.models import Upload
from apps.core.uploads import get_upload


class ApiRequest(HttpRequest):
    auth: Actor


def _token(request: HttpRequest) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token
    if scheme.lower() == "basic" and "X-API-Key" not in request.headers:
        with suppress(ValueError):  # As Langfuse's SDKs send it: the key is the password.
            return base64.b64decode(token).decode().partition(":")[2]
    return request.headers.get("X-API-Key", "")


def require_key(
    request: HttpRequest, capability: Capability | None, *, admits_agent_keys: bool = False
) -> Actor:
    actor = actor_of_key(_token(request).strip())
    if actor is None:
        raise ApiError(401, "The API key is missing, unknown, revoked or expired.")
    expected = request.headers.get("X-Organization-Id")
    if expected and expected.lower() != str(actor.organization.id):
        raise ApiError(403, "The API key belongs to another organization than CONTEXT_ORG_ID.")
    # An exporter that is told to wait too long drops its spans, so intake has no rate limit.
    if wait := note_use(actor, counts=capability != Capability.SEND_TRACES):
        raise RateLimitedError(wait)
    if capability and not actor.evals_is_on:
        raise ApiError(403, "Evals is turned off for this deployment.", "EVALS_DISABLED")
    if actor.agent_scope and not admits_agent_keys:
        raise ApiError(
            403, "This API key can only read its agents' traces.", "KEY_LIMITED_TO_AGENTS"
        )
    if capability and not actor.can(capability):
        message = f"The API key, or its owner's role, lacks {capability}."
        raise ApiError(403, message, "TASK_CAPABILITY_MISSING")
    return actor


class KeyAuth(HttpBearer):
    def __init__(
        self,
        capability: Capability | None,
        feature: Feature | None = None,
        *,
        admits_agent_keys: bool = False,
    ) -> None:
        super().__init__()
        self.feature = feature
        self.capability, self.admits_agent_keys = capability, admits_agent_keys

    def __call__(self, request: HttpRequest) -> Actor:
        return self.authenticate(request, "")

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        actor = require_key(request, self.capability, admits_agent_keys=self.admits_agent_keys)
        if self.feature and not actor.has(self.feature):
            message = f"{self.feature.label} is turned off for this organization."
            raise ApiError(403, message, f"{self.feature.name}_DISABLED")
        if "orgId" in request.GET:
            raise invalid("orgId", "The key picks the organization.")
        return actor


def idempotent(endpoint: Callable[..., BaseModel | HttpResponse]) -> Callable[..., HttpResponse]:
    """For endpoints that create something: answers 201, and honours `Idempotency-Key`."""

    @wraps(endpoint)
    def once(request: ApiRequest, **arguments: Any) -> HttpResponse:
        def respond() -> HttpResponse:
            made = endpoint(request, **arguments)
            return made if isinstance(made, HttpResponse) else json_response(made.model_dump(), 201)

        assert request.auth.key
        return reply_once(request, caller_id=request.auth.key.id, respond=respond)

    vars(once)["is_idempotent"] = True  # For the OpenAPI document.
    return once


def uploaded(request: ApiRequest, upload_id: UUID) -> Upload:
    workspace_ids = [workspace.id for workspace in request.auth.workspaces]
    return get_upload(workspace_ids=workspace_ids, upload_id=upload_id)


class OneWorkspace(Schema):
    kind: Literal["one"]
    workspace_id: UUID


class EveryWorkspace(Schema):
    kind: Literal["all"]


class WorkspaceScope(Schema):
    workspace_scope: (
        Json[Annotated[OneWorkspace | EveryWorkspace, Field(discriminator="kind")]] | None
    ) = Field(
        default=None, description='JSON: `{"kind":"one","workspaceId":"…"}` or `{"kind":"all"}`'
    )

    def workspaces(self, actor: Actor) -> list[Workspace]:
        if isinstance(self.workspace_scope, OneWorkspace):
            return [actor.workspace(self.workspace_scope.workspace_id)]
        return actor.workspaces

    def workspaces_or_own(self, actor: Actor) -> list[Workspace]:
        """With no scope, the key's own workspace instead of all that it reaches."""
        return self.workspaces(actor) if self.workspace_scope else [actor.workspace()]
