"""Access rules for the JSON APIs."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer
from pydantic import BaseModel, Json

from apps.accounts.actors import Actor
from apps.accounts.keys import authenticate_key
from apps.accounts.models import Capability, Workspace
from apps.core.api import Schema
from apps.core.errors import ApiError
from apps.core.idempotency import reply_once


class ApiRequest(HttpRequest):
    auth: Actor


def require_key(request: HttpRequest, capability: Capability) -> Actor:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        token = request.headers.get("X-API-Key", "")
    actor = authenticate_key(token.strip())
    if actor is None:
        raise ApiError(401, "The API key is missing, unknown, revoked or expired.")
    expected = request.headers.get("X-Organization-Id")
    if expected and expected.lower() != str(actor.organization.id):
        raise ApiError(403, "The API key belongs to another organization than CONTEXT_ORG_ID.")
    if not actor.can(capability):
        message = f"The API key, or its owner's role, lacks {capability}."
        raise ApiError(403, message, "TASK_CAPABILITY_MISSING")
    return actor


class KeyAuth(HttpBearer):
    def __init__(self, capability: Capability) -> None:
        super().__init__()
        self.capability = capability

    def __call__(self, request: HttpRequest) -> Actor:
        return self.authenticate(request, "")

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        return require_key(request, self.capability)


def idempotent(endpoint: Callable[..., BaseModel]) -> Callable[..., HttpResponse]:
    """For endpoints that create something: answers 201, and honours `Idempotency-Key`."""

    @wraps(endpoint)
    def once(request: ApiRequest, **arguments: Any) -> HttpResponse:
        def respond() -> HttpResponse:
            body = endpoint(request, **arguments).model_dump_json()
            return HttpResponse(body, status=201, content_type="application/json")

        assert request.auth.key
        return reply_once(request, caller_id=request.auth.key.id, respond=respond)

    return once


class OneWorkspace(Schema):
    kind: Literal["one"]
    workspace_id: UUID


class EveryWorkspace(Schema):
    kind: Literal["all"]


class WorkspaceScope(Schema):
    workspace_scope: Json[OneWorkspace | EveryWorkspace] | None = None

    def workspaces(self, actor: Actor) -> list[Workspace]:
        if isinstance(self.workspace_scope, OneWorkspace):
            return [actor.workspace(self.workspace_scope.workspace_id)]
        return actor.workspaces
