"""Matches by meaning, drawn at random for people to check, and the precision that they find."""

from typing import NamedTuple
from uuid import UUID

from django.db.models import BigIntegerField, Count, Exists, Func, OuterRef, Q, QuerySet, Value

from apps.accounts.models import Workspace
from apps.grading.statistics.intervals import Interval, wilson
from apps.traces.models import Label, Session
from apps.workflows.labelling import MEANING, labels
from apps.workflows.models import Decision, Workflow
from apps.workflows.selectors import workflows


class Precision(NamedTuple):
    workflow: Workflow
    checked: int
    confirmed: int
    has_more: bool

    @property
    def rate(self) -> float | None:
        return self.confirmed / self.checked if self.checked else None

    @property
    def interval(self) -> Interval | None:
        return None if self.rate is None else wilson(self.rate, self.checked)


def undecided(workspace_id: UUID) -> QuerySet[Label]:
    """A decision turns a match into a person's label, or removes it."""
    return labels(workspace_id).filter(value=MEANING)


def precisions(workspace: Workspace) -> list[Precision]:
    """Chats that people chose for themselves are mostly the wrong ones, so they do not count."""
    sampled = Decision.objects.within(workspace).filter(is_sampled=True).values_list("workflow")
    counts = sampled.annotate(checked=Count("id"), confirmed=Count("id", filter=Q(belongs=True)))
    found = {id: (checked, confirmed) for id, checked, confirmed in counts}
    has_more = Exists(undecided(workspace.id).filter(ref=OuterRef("id")))
    return [
        Precision(each, *found.get(each.id, (0, 0)), each.has_more)
        for each in workflows(workspace)
        .defer("examples")
        .annotate(has_more=has_more)
        .order_by("name")
    ]


def draw(workflow: Workflow) -> Session | None:
    """By a hash, so that reloading the page cannot pass over a hard case."""
    lot = Func(
        "session_id", Value(0), function="uuid_hash_extended", output_field=BigIntegerField()
    )
    first = undecided(workflow.workspace_id).filter(ref=workflow.id).order_by(lot)
    return Session.objects.filter(id__in=first.values("session_id")[:1]).first()
