"""A run's earlier grading passes, against the present one."""

from array import array
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Self

from django.db.models import Case, F, OuterRef, QuerySet, Subquery, Value, When

from apps.core.api import Schema
from apps.grading.definitions import Definition, parse_definitions
from apps.grading.models import CriterionRevision
from apps.runs import differences
from apps.runs.keeping import kept_for
from apps.runs.models import Attempt, Grade, GradingPass, Outcome, Run
from apps.runs.results import Summary
from apps.runs.selectors import grades_of

FEW = 5000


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
        used = _criteria_used(run)
        criteria = (_criteria(used, each) for each in (earlier.number, run.grading_pass))
        return cls(
            number=earlier.number,
            replaced_at=earlier.replaced_at,
            judge_model=earlier.judge_model or None,
            summary=earlier.summary,
            differences=differences.in_criteria(*criteria)
            + differences.change("Judge model", *judges),
            changed_attempts=len(_changed_ids(run, earlier.number)),
        )


def _criteria_used(run: Run) -> list[tuple[int | None, int]]:
    return kept_for(
        [run],
        "criteria used",
        lambda: list(grades_of(run).values_list("grading_pass", "criterion").distinct()),
    )


def _criteria(used: Iterable[tuple[int | None, int]], number: int) -> Iterable[Definition]:
    stored = CriterionRevision.objects.filter(id__any=[id for each, id in used if each == number])
    return parse_definitions(stored.values_list("definition", flat=True))


def changed(run: Run, attempts: QuerySet[Attempt], number: int) -> QuerySet[Attempt]:
    """Those graded in that pass and now, to another outcome. Each gains `earlier_outcome`."""
    # A page of many is soon found. A page of few would take a walk through the whole run.
    if len(ids := _changed_ids(run, number)) <= FEW:
        attempts = attempts.filter(id__any=ids)
    return _changed(attempts, number)


def _changed_ids(run: Run, number: int) -> Sequence[int]:
    ids = _changed(run.attempts.all(), number).values_list("id", flat=True)
    return kept_for([run], ("changed", number), lambda: array("q", ids))


def _changed(attempts: QuerySet[Attempt], number: int) -> QuerySet[Attempt]:
    outcome = Case(
        When(passed=False, then=Value(Outcome.FAILED.value)),
        When(passed=None, then=Value(Outcome.JUDGE_ERROR.value)),
        default=Value(Outcome.PASSED.value),
    )
    grades = Grade.objects.filter(attempt=OuterRef("id"), grading_pass=number)
    # As it happens, the outcome that prevails comes first in the alphabet.
    earlier = Subquery(grades.order_by(outcome).values_list(outcome)[:1])
    graded = attempts.exclude(outcome=Outcome.NOT_RUN).annotate(earlier_outcome=earlier)
    return graded.exclude(earlier_outcome=F("outcome"))
