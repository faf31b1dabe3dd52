"""Access rules for pages. Every route declares one, and a test tries each of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import add_never_cache_headers
from django_htmx.middleware import HtmxDetails

from apps.accounts.actors import ADMINISTRATION, Actor, actors_of
from apps.accounts.models import Capability, Feature, User, Workspace

View = Callable[..., HttpResponseBase]
V = TypeVar("V", bound=View)


class SignedInRequest(HttpRequest):
    user: User
    htmx: HtmxDetails


class WorkspaceRequest(SignedInRequest):
    actor: Actor
    workspace: Workspace


@dataclass(frozen=True)
class Rule:
    signed_in: bool = True
    in_workspace: bool = False
    capability: Capability | None = None
    own_secret: bool = False
    feature: Feature | None = None

    def admits(self, actor: Actor) -> bool:
        return actor.has(self.feature) and (self.capability is None or actor.can(self.capability))


def _declare(view: V, rule: Rule) -> V:
    view.access_rule = rule  # type: ignore[attr-defined]
    return view


def rule_of(view: Callable[..., Any]) -> Rule | None:
    return getattr(view, "access_rule", None)


def public(view: V) -> V:
    return _declare(view, Rule(signed_in=False))


def checks_own_secret(view: V) -> V:
    """For a route that neither people nor keys may use."""
    return _declare(view, Rule(signed_in=False, own_secret=True))


def needs_key(capability: Capability) -> Callable[[V], V]:
    """For a route that calls `require_key` itself, to refuse in a format of its own."""
    return lambda view: _declare(
        view, Rule(signed_in=False, own_secret=True, capability=capability)
    )


def signed_in(view: View) -> View:
    @wraps(view)
    def guarded(request: SignedInRequest, **arguments: Any) -> HttpResponseBase:
        if request.user.is_authenticated:
            response = view(request, **arguments)
            add_never_cache_headers(response)
            return response
        if request.htmx:
            # HTMX would follow a redirect and put the sign-in page inside a panel.
            message = "Your sign-in has expired. Sign in again in another tab, then retry."
            return HttpResponse(message, status=401, content_type="text/plain")
        return redirect_to_login(request.get_full_path())

    return _declare(guarded, Rule())


def workspace_access(
    capability: Capability | None = None, feature: Feature | None = None
) -> Callable[[View], View]:
    """For routes under `/w/<workspace>/`. With no capability, any member may enter."""
    rule = Rule(in_workspace=True, capability=capability, feature=feature)

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: WorkspaceRequest, workspace: str, **rest: Any) -> HttpResponseBase:
            request.actor, request.workspace = _enter(request.user, workspace)
            if not rule.admits(request.actor):
                is_off = not request.actor.evals_is_on and capability not in ADMINISTRATION
                raise Http404 if is_off or not request.actor.has(feature) else PermissionDenied
            return view(request, **rest)

        return _declare(signed_in(guarded), rule)

    return decorate


def _enter(user: User, slug: str) -> tuple[Actor, Workspace]:
    for actor in actors_of(user, workspace_slug=slug):
        for workspace in actor.workspaces:
            if workspace.slug == slug:
                return actor, workspace
    raise Http404
