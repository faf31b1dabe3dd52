"""Which of a scorecard's ratings someone is asking about. Pages and the API share it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, TypeVar
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Count, Exists, F, Max, OuterRef, QuerySet, Sum

from apps.core.keeping import kept
from apps.core.subqueries import sql_of
from apps.feedback import selectors
from apps.feedback.answer_ids import AnswerId, about
from apps.feedback.models import Rating, Scorecard
from apps.traces.conditions import Condition
from apps.traces.models import Label, Turn
from apps.traces.periods import PRESETS, Period
from apps.traces.reach import Reach

T = TypeVar("T")
PARAMETERS = ("queue", "skill_version", "workflow", "period", "from", "to")
# What a list of ratings shows beside each.
SHOWN_ALONG = ("version", "reviewer", "queue", "turn", "attempt__run", "attempt__revision")


@dataclass(frozen=True)
class RatingFilter:
    reach: Reach
    scorecard: Scorecard
    queue_id: UUID | None = None
    skill_version: str = ""
    workflow: str = ""
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def read(cls, reach: Reach, scorecard: Scorecard, query: Mapping[str, Any]) -> Self:
        given = {name: str(query.get(name) or "").strip() for name in PARAMETERS}
        try:
            queue_id = UUID(given["queue"]) if given["queue"] else None
        except ValueError:
            raise ValidationError(f"“{given['queue'][:40]}” is not a queue's id.") from None
        since = until = None
        if given["period"] not in ("", *PRESETS):
            raise ValidationError(f"The period is one of {', '.join(PRESETS)}.")
        if given["from"] or given["to"]:
            period = Period.between(given)
            since, until = period.since if given["from"] else None, period.until
        elif given["period"] not in ("", "all"):
            since = Period.named(given["period"]).since
        return cls(
            reach, scorecard, queue_id, given["skill_version"], given["workflow"], since, until
        )

    def submitted(self) -> QuerySet[Rating]:
        lookups = {
            "queue_id": self.queue_id,
            "skill_version": self.skill_version,
            "answered_at__gte": self.since,
            "answered_at__lt": self.until,
        }
        found = selectors.ratings(self.reach).filter(
            scorecard=self.scorecard, **{name: value for name, value in lookups.items() if value}
        )
        if not self.workflow:
            return found
        is_filed = Condition(Label.Kind.WORKFLOW, "eq", self.workflow).holds("session_id")
        return found.filter(Exists(Turn.objects.filter(is_filed, id=OuterRef("turn_id"))))

    def counted(self, answers: Iterable[AnswerId | Rating]) -> QuerySet[Rating]:
        """Each reviewer's last word on these answers."""
        found = self.submitted().filter(about(answers))
        return Rating.objects.filter(id__in=selectors.latest_by_each(found).values("id"))

    def kept(self, name: object, work_out: Callable[[], T]) -> T:
        """Until a rating changes, or it finds other ones. Checking that reads only an index."""
        found = self.submitted()
        # The latest time alone would miss an edit that commits after a later one.
        edits = Sum(F("touched_at") - F("submitted_at"))
        stamp = found.aggregate(
            count=Count("*"), last=Max("touched_at"), edits=edits, turns=Sum("turn")
        )
        return kept((name, sql_of(found), stamp), work_out)
