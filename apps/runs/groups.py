"""Tasks grouped by how they fared, and comparisons worked out from those groups."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from django.db import connection

from apps.grading.statistics import intervals
from apps.grading.statistics.comparison import Tally, compare, paired_difference
from apps.grading.statistics.sequential import anytime_interval
from apps.runs.marks import MARKS_SQL, tallies
from apps.runs.models import Attempt, Run
from apps.runs.results import ComparisonResult, RunName


class TaskGroup(NamedTuple):
    """The tasks that got the same marks and scores in every cell."""

    marks: str
    scores: list[float | None]
    tasks: int
    numbers: Sequence[int] = ()  # Of its first tasks, if they were asked for.

    def tally(self, cells: slice) -> Tally:
        return tallies(self.marks[cells], cells.stop - cells.start)[0]

    def mean_score(self, cells: slice) -> float | None:
        scores = [score for score in self.scores[cells] if score is not None]
        return sum(scores) / len(scores) if scores else None


class Side(NamedTuple):
    """One value of a run, and where a group has its cells."""

    value: int
    label: str
    cells: slice

    @classmethod
    def of(cls, run: Run, value: int, offset: int = 0) -> "Side":
        first = offset + value * run.repeats
        return cls(value, run.specs[value].label, slice(first, first + run.repeats))


class Pair(NamedTuple):
    baseline: Side
    candidate: Side

    def movement(self, group: TaskGroup) -> str:
        moved = paired_difference(*(group.tally(side.cells) for side in self))
        return "" if not moved else "improved" if moved > 0 else "regressed"

    def score_gain(self, group: TaskGroup) -> float | None:
        before, after = (group.mean_score(side.cells) for side in self)
        return None if before is None or after is None else after - before


def own_pairs(run: Run) -> list[Pair]:
    return [Pair(Side.of(run, 0), Side.of(run, value)) for value in range(1, len(run.specs))]


def task_groups(run: Run, *, last_attempt: int | None = None, listed: int = 0) -> list[TaskGroup]:
    numbers = "(array_agg(task_number ORDER BY task_number))[:%(listed)s]" if listed else "NULL"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT marks, scores, count(*), coalesce({numbers}, '{{}}'::int[]) FROM (
                    SELECT task_number, {MARKS_SQL} AS marks,
                        array_agg(score ORDER BY cell_number) AS scores
                    FROM {Attempt._meta.db_table}
                    WHERE run_id = %(run)s AND id <= coalesce(%(last)s, id) GROUP BY task_number
                ) task GROUP BY marks, scores""",
            {"run": run.id, "last": last_attempt, "listed": listed},
        )
        return [TaskGroup(*row) for row in cursor.fetchall()]


def histogram(weighted: Iterable[tuple[Any, int]]) -> Counter[Any]:
    sample: Counter[Any] = Counter()
    for value, tasks in weighted:
        if value is not None:
            sample[value] += tasks
    return sample


def compare_pairs(
    groups: Sequence[TaskGroup],
    pairs: Sequence[Pair],
    *,
    is_sequential: bool,
    baseline_run: RunName | None = None,
) -> list[ComparisonResult]:
    """The pairs are one family for Holm's method."""
    samples = [
        histogram((tuple(each.tally(side.cells) for side in pair), each.tasks) for each in groups)
        for pair in pairs
    ]
    gain_range: Callable[[intervals.Sample], intervals.Interval] = (
        partial(anytime_interval, floor=-1) if is_sequential else intervals.difference_interval
    )
    found = []
    for pair, comparison in zip(pairs, compare(samples, is_sequential=is_sequential), strict=True):
        gains = histogram((pair.score_gain(each), each.tasks) for each in groups)
        found.append(
            ComparisonResult(
                baseline=pair.baseline.label,
                candidate=pair.candidate.label,
                baseline_run=baseline_run,
                score_difference=intervals.mean(gains),
                score_interval=gain_range(gains) if gains else None,
                **vars(comparison),
            )
        )
    return found


class Matchup(NamedTuple):
    """Comparisons, with the pairs and the groups that they came from."""

    groups: Sequence[TaskGroup]
    pairs: Sequence[Pair]
    comparisons: list[ComparisonResult]

    def numbers(self, pair: Pair, movement: str) -> list[int]:
        moved = (each for each in self.groups if pair.movement(each) == movement)
        return sorted(number for each in moved for number in each.numbers)
