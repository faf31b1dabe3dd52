"""What a monitor's results add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import Count, Min, QuerySet, Sum

from apps.core.keeping import kept_briefly
from apps.core.subqueries import select_from
from apps.grading.statistics.intervals import Interval, wilson
from apps.monitors import selectors
from apps.monitors.models import Monitor, Result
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
        FROM (SELECT {BUCKET} AS bucket, session_id FROM result) placed
        GROUP BY GROUPING SETS ((session_id, bucket), (session_id))
    ) chat GROUP BY bucket"""
# For the rows of `patterns_in`.
WITH_GRADES = f"result JOIN {Result._meta.db_table} stored ON stored.id = example"
CRITERIA = f"""
    SELECT grade ->> 'name', (grade -> 'passed' = 'true'), grade -> 'passed' = 'null',
        sum(alike)::bigint, sum((grade ->> 'score')::float * alike)
    FROM {WITH_GRADES}, jsonb_array_elements(grades) grade GROUP BY 1, 2, 3"""


def patterns_in(results: QuerySet[Result]) -> QuerySet[Any]:
    """An `example` of each way that they were graded, and how many are `alike`."""
    groups = results.values("state", "pattern").annotate(example=Min("id"), alike=Count("*"))
    return groups.values("example", "alike")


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


def by_monitor(monitors: Sequence[Monitor], since: datetime) -> dict[UUID, Tally]:
    groups = selectors.results(monitors, since).values_list("monitor", "state")
    found = groups.annotate(count=Count("*"), spent=Sum("cost"), unpriced=Sum("unpriced_calls"))
    state = ("monitor tallies", since, [(each.id, each.backfills) for each in monitors])
    tallies: dict[UUID, Tally] = defaultdict(Tally)
    for monitor_id, *sums in kept_briefly(state, lambda: list(found)):
        tallies[monitor_id].add(*sums)
    return tallies


class Figures:
    """Of one monitor's results: in all, and in the buckets that begin at `starts`."""

    def __init__(
        self,
        monitor: Monitor,
        ends: Sequence[datetime | None],
        starts: Sequence[datetime] = (),
    ) -> None:
        results = selectors.results([monitor], *ends)
        self.graded = results.filter(state__in=GRADED)
        self.total, self.buckets = Tally(), [Tally() for _ in starts]

        def add_up() -> tuple[list[Any], ...]:
            counted = results.values("at", "state", "cost", "unpriced_calls")
            return (
                select_from(counted, COUNTS, list(starts)),
                select_from(self.graded.values("at", "session_id"), WORTH, list(starts)),
                select_from(
                    patterns_in(results.filter(state__in=(*GRADED, State.ERROR))), CRITERIA
                ),
            )

        # Whoever starts or stops a backfill, or waits for its end, sees that at once.
        backfill = (monitor.backfills, selectors.awaiting_backfill(monitor).exists())
        self.key = ("monitor figures", monitor.id, ends, starts, backfill)
        counts, worths, self._criteria = kept_briefly(self.key, add_up)
        by_place = dict(enumerate(self.buckets))
        for bucket, *sums in counts:
            self.total.add(*sums)
            if bucket in by_place:
                by_place[bucket].add(*sums)
        for bucket, worth in worths:
            if bucket is None:
                self.total.worth = worth
            elif bucket in by_place:
                by_place[bucket].worth = worth

    def criteria(self, current: Iterable[str]) -> list[CriterionRate]:
        """The monitor's current criteria, then any that graded under another name."""
        tallies = defaultdict(Tally, {name: Tally() for name in current})
        scores: dict[str, float] = defaultdict(float)
        for name, passed, erred, count, score in sorted(self._criteria):
            state = State.ERROR if erred else State.PASSED if passed else State.FAILED
            tallies[name].add(state, count)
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
