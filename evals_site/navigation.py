"""The rail and the settings tabs. A link shows only if its page's own rule admits the reader."""

import posixpath
from collections.abc import Iterable
from functools import cache, partial
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import resolve, reverse

from apps.accounts.access import Rule, rule_of
from apps.accounts.actors import Actor, actors_of
from apps.core.jobs import live_workers
from apps.feedback.slots import waiting_for

# Of several pages, a link leads to the first that the reader may open.
WORK = {
    "Overview": "overview:home",
    "Evaluations": "runs:evaluations",
    "Datasets": "datasets:list",
    "Traces": "traces:list",
    "Review": "feedback:mine feedback:queues",
    "Monitors": "monitors:list",
    "Workflows": "overview:workflows",
    "Agents": "overview:agents",
    "Skills": "overview:skills",
    "Criteria": "grading:library",
}
REVIEW = {
    "Assigned to me": "feedback:mine",
    "Queues": "feedback:queues",
    "Scorecards": "feedback:scorecards",
    "Judges": "feedback:judges",
    "Feedback": "feedback:list",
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
    "Status": "overview:status",
}


class Link(NamedTuple):
    label: str
    url: str
    is_current: bool


def navigation(request: HttpRequest) -> dict[str, Any]:
    actor: Actor | None = getattr(request, "actor", None)
    if actor is None:
        return {}
    workspace = request.workspace  # type: ignore[attr-defined]
    slug = workspace.slug
    links = partial(_links, request.path, slug, actor)
    # Templates call these only when they need them, which fragments do not.
    return {
        "ws": slug,
        "actor": actor,
        "work_links": lambda: links(WORK.items()),
        "review_links": lambda: links(REVIEW.items()),
        "reviews_waiting": lambda: actor.can_review and waiting_for(actor.user, workspace),
        "settings_links": lambda: links(SETTINGS.items()),
        "in_settings": request.path.startswith(f"/w/{slug}/settings/"),
        "has_worker": lambda: live_workers().exists(),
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
    base = f"/w/{slug}/"
    for label, names in pages:
        routes = [_route(name) for name in names.split()]
        shared = posixpath.commonpath([rest for rest, _ in routes])
        is_current = path.startswith(f"{base}{shared}/") if shared else path == base
        admitted = [rest for rest, rule in routes if rule.admits(actor)]
        links += [Link(label, base + rest, is_current) for rest in admitted[:1]]
    return links
