"""A run's earlier grading passes, against the present one."""

from collections.abc import Iterable
from datetime import datetime
from typing import Self

from django.db.models import Case, Exists, F, OuterRef, QuerySet, Value, When

from apps.core.api import Schema
from apps.grading.definitions import Definition, parse_definitions
from apps.grading.models import CriterionRevision
from apps.runs import differences
from apps.runs.models import Attempt, Grade, GradingPass, Outcome, Run
from apps.runs.results import Summary


class EarlierPass(Schema):
    number: int
    replaced_at: datetime
    judge_model: str | None
    summary: Summary
    differences: list[str]
    changed_attempts: int

    @classmethod
    def of(cls, run: Run, earlier: GradingPass) -> Self:
        judges = (each.judge_model or "none" for each in (earlier, run))
        criteria = (_criteria(run, each) for each in (earlier.number, run.grading_pass))
        return cls(
            number=earlier.number,
            replaced_at=earlier.replaced_at,
            judge_model=earlier.judge_model or None,
            summary=earlier.summary,
            differences=differences.in_criteria(*criteria)
            + differences.change("Judge model", *judges),
            changed_attempts=changed(run.attempts.all(), earlier.number).count(),
        )


def _criteria(run: Run, number: int) -> Iterable[Definition]:
    used = Grade.objects.filter(attempt__run=run, grading_pass=number).values("criterion")
    stored = CriterionRevision.objects.filter(id__in=used)
    return parse_definitions(stored.values_list("definition", flat=True))


def changed(attempts: QuerySet[Attempt], number: int) -> QuerySet[Attempt]:
    """Those graded in that pass and now, to another outcome. Each gains `earlier_outcome`."""
    grades = Grade.objects.filter(attempt=OuterRef("id"), grading_pass=number)
    earlier = Case(
        When(Exists(grades.filter(passed=False)), then=Value(Outcome.FAILED.value)),
        When(Exists(grades.filter(passed=None)), then=Value(Outcome.JUDGE_ERROR.value)),
        default=Value(Outcome.PASSED.value),
    )
    graded = attempts.filter(Exists(grades)).exclude(outcome=Outcome.NOT_RUN)
    return graded.annotate(earlier_outcome=earlier).exclude(outcome=F("earlier_outcome"))
