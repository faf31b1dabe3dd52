"""Any two runs of a workspace, compared on the tasks that they share."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, Self
from uuid import UUID

from pydantic import Field

from apps.core.api import Paged, Schema
from apps.runs import differences, sharing
from apps.runs.keeping import kept_for
from apps.runs.models import Attempt, Outcome, Run
from apps.runs.pairs import Side
from apps.runs.results import ComparisonResult
from apps.runs.selectors import numbered_page

Show = Literal["regressed", "improved", "changed"]


class ComparedRun(Schema):
    id: UUID
    evaluation_id: UUID
    evaluation_name: str
    number: int
    status: str
    task_count: int

    @classmethod
    def of(cls, run: Run) -> Self:
        own = {name: getattr(run, name) for name in ("id", "number", "status", "task_count")}
        return cls(evaluation_id=run.benchmark_id, evaluation_name=run.benchmark.name, **own)


class RunComparison(Schema):
    baseline: ComparedRun | None = Field(description="Null if there is no run to compare with")
    candidate: ComparedRun
    shared_tasks: int = 0
    changed_tasks: int = Field(default=0, description="With another prompt or expected answer")
    differences: list[str] = []
    comparisons: list[ComparisonResult] = Field(default=[], description="One for each value")


class Answered(Schema):
    outcome: Outcome
    answer: str | None
    error: str | None


class TaskInRun(Schema):
    task_id: UUID
    number: int
    prompt: str
    golden: str | None
    repeats: list[Answered]

    @property
    def telling(self) -> Answered:
        """The first repeat that went wrong, if any did."""
        wrong = (each for each in self.repeats if each.outcome != Outcome.PASSED)
        return next(wrong, self.repeats[0])


class SharedTask(Schema):
    baseline: TaskInRun
    candidate: TaskInRun

    @property
    def is_edited(self) -> bool:
        before, after = self.baseline, self.candidate
        return (before.prompt, before.golden) != (after.prompt, after.golden)


class Comparing:
    """One reading of both runs, which gives the figures and every page of tasks."""

    def __init__(self, baseline: Run, run: Run) -> None:
        self.baseline, self.run = baseline, run
        state = ("compared", sharing.name_of(baseline, seen_from=run).name)
        self.twins, self.comparisons, self.moved = kept_for([baseline, run], state, self._read)

    def _read(self) -> tuple[sharing.Twins, list[ComparisonResult], list[dict[str, "array[int]"]]]:
        twins, (sheet, pairs, comparisons) = sharing.matchup(self.baseline, self.run)
        return twins, comparisons, [pair.moved(sheet) for pair in pairs]

    def figures(self) -> RunComparison:
        return RunComparison(
            baseline=ComparedRun.of(self.baseline),
            candidate=ComparedRun.of(self.run),
            shared_tasks=len(self.twins.numbers),
            changed_tasks=len(self.twins.edited),
            differences=differences.between_runs(self.baseline, self.run, self.twins),
            comparisons=self.comparisons,
        )

    def tasks(self, value: int, show: str, *, after: int, limit: int) -> Paged[SharedTask]:
        pair = sharing.pairs_between(self.baseline, self.run)[value]
        found = self.twins.edited if show == "changed" else self.moved[value].get(show, ())
        start = bisect_right(found, after)
        numbers, cursor = numbered_page(found[start : start + limit + 1], limit)
        twins = {number: self.twins.in_baseline(number) for number in numbers}
        old = _tasks_in(self.baseline, pair.baseline, twins.values())
        new = _tasks_in(self.run, pair.candidate, numbers)
        items = [SharedTask(baseline=old[twins[n]], candidate=new[n]) for n in numbers]
        return Paged(items=items, next_cursor=cursor)


def _tasks_in(run: Run, side: Side, numbers: Iterable[int]) -> dict[int, TaskInRun]:
    cells = Side.of(run, side.value).cells
    attempts = run.attempts.filter(
        task_number__in=list(numbers), cell_number__range=(cells.start, cells.stop - 1)
    )
    by_task: dict[int, list[Attempt]] = defaultdict(list)
    for attempt in attempts.select_related("revision").order_by("cell_number"):
        by_task[attempt.task_number].append(attempt)
    return {
        number: TaskInRun(
            task_id=repeats[0].revision.task_id,
            number=number,
            prompt=repeats[0].revision.prompt,
            golden=repeats[0].revision.golden,
            repeats=[
                Answered(
                    outcome=Outcome(each.outcome), answer=each.answer, error=each.error or None
                )
                for each in repeats
            ],
        )
        for number, repeats in by_task.items()
    }
