"""Which of a scorecard's ratings someone is asking about. Pages and the API share it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.feedback import selectors
from apps.feedback.models import Rating, Scorecard
from apps.traces.conditions import Condition
from apps.traces.models import Label, Turn
from apps.traces.periods import PRESETS, Period
from apps.traces.reach import Reach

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

    def counted(self, about: Collection[Any]) -> QuerySet[Rating]:
        """Each reviewer's last word on the answers that these rows are about."""
        found = self.submitted().filter(
            Q(turn_id__any=[each.turn_id for each in about])
            | Q(attempt_id__any=[each.attempt_id for each in about])
        )
        return Rating.objects.filter(id__in=selectors.latest_by_each(found).values("id"))
