"""The rail and the settings tabs. A link shows only if its page's own rule admits the reader."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import resolve, reverse

from apps.accounts.access import Rule, rule_of
from apps.accounts.actors import Actor, actors_of

WORK = {
    "Overview": "overview:home",
    "Evaluations": "runs:evaluations",
    "Datasets": "datasets:list",
    "Traces": "traces:list",
    "Agents": "overview:agents",
    "Skills": "overview:skills",
    "Criteria": "grading:library",
}
SETTINGS = {
    "General": "accounts:general",
    "Access": "accounts:access",
    "Providers": "agents:providers",
    "Prices": "overview:prices",
    "Tracing": "traces:policy",
    "API keys": "accounts:keys",
    "Audit log": "accounts:audit",
    "Deployment": "accounts:deployment",
}


class Link(NamedTuple):
    label: str
    url: str
    is_current: bool


def navigation(request: HttpRequest) -> dict[str, Any]:
    actor: Actor | None = getattr(request, "actor", None)
    if actor is None:
        return {}
    slug = request.workspace.slug  # type: ignore[attr-defined]
    links = partial(_links, request.path, slug, actor)
    # Templates call these only when they need them, which fragments do not.
    return {
        "ws": slug,
        "actor": actor,
        "work_links": lambda: links(WORK.items()),
        "settings_links": lambda: links(SETTINGS.items()),
        "in_settings": request.path.startswith(f"/w/{slug}/settings/"),
        "all_actors": lambda: actors_of(actor.user),
    }


@cache
def _route(name: str) -> tuple[str, Rule]:
    url = reverse(name, args=["-"])
    rule = rule_of(resolve(url).func)
    assert rule
    return url.removeprefix("/w/-/"), rule


def _links(path: str, slug: str, actor: Actor, pages: Iterable[tuple[str, str]]) -> list[Link]:
    links = []
    for label, name in pages:
        rest, rule = _route(name)
        url = f"/w/{slug}/{rest}"
        if rule.admits(actor):
            links.append(Link(label, url, path.startswith(url) if rest else path == url))
    return links
