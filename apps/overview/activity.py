"""What has happened with an agent or a skill: its traces, ratings and evaluations."""

from typing import Any
from urllib.parse import urlencode

from django.db.models import Count

from apps.accounts.actors import Actor
from apps.agents.models import Agent, Skill
from apps.benchmarks.selectors import benchmarks
from apps.traces.models import Label, Source
from apps.traces.reach import Reach

SHOWN = 10
RATED_AMONG = 1000


def activity_of(actor: Actor, subject: Agent | Skill) -> dict[str, Any]:
    value: dict[str, Any]
    if isinstance(subject, Agent):
        facet, value = f"agent={subject.name}", {"agentId": str(subject.id)}
    else:
        facet, value = f"skill={subject.name}", {"skills": [{"skillId": str(subject.id)}]}
    sessions = Reach.of(actor, subject.workspace).sessions()
    sessions = sessions.filter(source=Source.REAL, facets__contains=[facet]).order_by("-listed_at")
    labels = Label.objects.filter(
        session__in=sessions[:RATED_AMONG], kind__in=(Label.Kind.FEEDBACK, Label.Kind.REVIEW)
    )
    ratings = labels.values("kind", "name", "value").annotate(count=Count("id"))
    evaluations = benchmarks(subject.workspace).filter(axis_values__contains=[value])
    return {
        "sessions": sessions[:SHOWN],
        "trace_query": urlencode({"f": facet, "period": "all"}),
        "ratings": ratings.order_by("-count", "name", "value")[: 2 * SHOWN],
        "rated_among": RATED_AMONG,
        "evaluations": evaluations.defer("axis_values").order_by("-id")[: 2 * SHOWN],
    }
