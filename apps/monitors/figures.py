"""What a monitor's results add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Count, F, QuerySet, Sum

from apps.grading.statistics.intervals import Interval, wilson
from apps.monitors.models import Result
from apps.monitors.schemas import CriterionRate
from apps.monitors.selectors import GRADED
from apps.traces.spans import sum_known

State = Result.State
BUCKET = "width_bucket(at, %s::timestamptz[]) - 1"
COUNTS = f"""
    SELECT {BUCKET}, state, count(*), sum(cost), sum(unpriced_calls) FROM result GROUP BY 1, 2"""
# Kish's effective size, as a share: a session's requests count as one, at their mean.
WORTH = f"""
    SELECT bucket, sum(size) / sum(size * size) FROM (
        SELECT bucket, count(*)::float AS size
        FROM (SELECT {BUCKET} AS bucket, session FROM result) placed
        GROUP BY GROUPING SETS ((session, bucket), (session))
    ) chat GROUP BY bucket"""
CRITERIA = """
    SELECT grade ->> 'name', (grade -> 'passed' = 'true'), grade -> 'passed' = 'null', count(*),
        sum((grade ->> 'score')::float)
    FROM result, jsonb_array_elements(grades) grade GROUP BY 1, 2, 3"""


def select_from(results: QuerySet[Any], query: str, *values: Any) -> list[Any]:
    """Runs SQL in which `result` stands for these rows."""
    source, parameters = results.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"WITH result AS ({source}) {query}", [*parameters, *values])
        return list(cursor.fetchall())


@dataclass
class Tally:
    states: Counter[str] = field(default_factory=Counter)
    cost: Decimal | None = None
    unpriced_calls: int = 0
    worth: float = 1  # Of one request, as a share of an independent one.

    def add(self, state: str, count: int, cost: Decimal | None = None, unpriced: int = 0) -> None:
        self.states[state] += count
        self.cost = sum_known([self.cost, cost])
        self.unpriced_calls += unpriced

    @property
    def graded(self) -> int:
        return self.states[State.PASSED] + self.states[State.FAILED]

    @property
    def pass_rate(self) -> float | None:
        return self.states[State.PASSED] / self.graded if self.graded else None

    @property
    def interval(self) -> Interval | None:
        return None if self.pass_rate is None else wilson(self.pass_rate, self.graded * self.worth)


def pass_rate_of(results: QuerySet[Result]) -> float | None:
    """It reads only an index."""
    counts = results.values_list("state").annotate(count=Count("*"))
    return Tally(Counter(dict(counts))).pass_rate


def by_monitor(results: QuerySet[Result]) -> dict[UUID, Tally]:
    tallies: dict[UUID, Tally] = defaultdict(Tally)
    groups = results.values_list("monitor", "state")
    for monitor_id, *sums in groups.annotate(n=Count("*"), c=Sum("cost"), u=Sum("unpriced_calls")):
        tallies[monitor_id].add(*sums)
    return tallies


class Figures:
    """Of one monitor's results: in all, and in the buckets that begin at `starts`."""

    def __init__(self, results: QuerySet[Result], starts: Sequence[datetime] = ()) -> None:
        self.results, self.graded = results, results.filter(state__in=GRADED)
        self.total, self.buckets = Tally(), [Tally() for _ in starts]
        counted = results.values("at", "state", "cost", "unpriced_calls")
        for bucket, *sums in select_from(counted, COUNTS, list(starts)):
            for tally in (self.total, *self.buckets[bucket : bucket + 1]):
                tally.add(*sums)
        sessions = self.graded.values("at", session=F("turn__session"))
        for bucket, worth in select_from(sessions, WORTH, list(starts)):
            for tally in [self.total] if bucket is None else self.buckets[bucket : bucket + 1]:
                tally.worth = worth

    def criteria(self, current: Iterable[str]) -> list[CriterionRate]:
        """The monitor's current criteria, then any that graded under another name."""
        tallies = defaultdict(Tally, {name: Tally() for name in current})
        scores: dict[str, float] = defaultdict(float)
        rows = self.results.filter(state__in=(*GRADED, State.ERROR)).values("grades")
        for name, passed, erred, count, score in sorted(select_from(rows, CRITERIA)):
            tallies[name].add(State.ERROR if erred else GRADED[not passed], count)
            scores[name] += score or 0
        return [
            CriterionRate(
                name=name,
                passed=each.states[State.PASSED],
                failed=each.states[State.FAILED],
                errors=each.states[State.ERROR],
                pass_rate=each.pass_rate,
                score=scores[name] / each.graded if each.graded else None,
            )
            for name, each in tallies.items()
        ]
