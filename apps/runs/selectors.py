from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar
from uuid import UUID

from django.db.models import Count, Max, Min, Prefetch, Q, QuerySet
from django.db.models.functions import Coalesce, Left

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.agents.specs import AgentSpec
from apps.core.api import Schema
from apps.core.text import excerpt
from apps.datasets.metadata import with_metadata
from apps.datasets.models import Revision
from apps.datasets.selectors import mentioning
from apps.runs.marks import FILTERS, shown
from apps.runs.models import Attempt, Grade, Outcome, Run
from apps.runs.results import Check
from apps.runs.sheets import marks_between

T = TypeVar("T")
FIRST_SCAN, LARGEST_SCAN = 200, 50_000
ATTEMPTS_AT_ONCE = 500
TASK_ORDER = ("task_number", "cell_number")


def runs(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Run]:
    found = Run.objects.within(workspaces).filter(benchmark__archived_at=None)
    return found.select_related("benchmark")


def answered_by(attempt: Attempt) -> AgentSpec:
    return attempt.run.specs[attempt.cell_number // attempt.run.repeats]


def bounds(attempts: QuerySet[Attempt], field: str) -> tuple[int, int]:
    """To narrow a join, for which the planner might otherwise read the whole of the other table."""
    # With no count, it might look for each end by a walk through every run's attempts.
    found = attempts.aggregate(low=Min(field), high=Max(field), count=Count("*"))
    return found["low"], found["high"]


def grades_of(run: Run) -> QuerySet[Grade]:
    """For reading them all."""
    ids = bounds(run.attempts.all(), "id")
    return Grade.objects.filter(attempt__run=run, attempt__id__range=ids)


def graded_attempts(run: Run) -> QuerySet[Attempt]:
    grades = Grade.objects.filter(grading_pass=run.grading_pass)
    grades = grades.select_related("criterion", "overrule__author")
    earlier = Grade.objects.filter(grading_pass__in=range(1, run.grading_pass))
    earlier = earlier.select_related("criterion", "overrule__author")
    return Attempt.objects.filter(run=run).prefetch_related(
        Prefetch("grades", grades.order_by("id")),
        Prefetch("grades", earlier.order_by("-grading_pass", "id"), to_attr="earlier_grades"),
    )


def batches(run: Run, cells: range) -> Iterator[list[Attempt]]:
    """Those cells' attempts in the order of the tasks, with their tasks and grades."""
    attempts = graded_attempts(run).filter(cell_number__in=cells).select_related("revision")
    return in_batches(run, attempts, len(cells))


def in_batches(run: Run, attempts: "QuerySet[Attempt, T]", cells: int) -> Iterator[list[T]]:
    size = max(ATTEMPTS_AT_ONCE // cells, 1)
    for first in range(1, run.task_count + 1, size):
        numbers = (first, first + size - 1)
        yield list(attempts.filter(task_number__range=numbers).order_by(*TASK_ORDER))


def numbered_page(numbers: Sequence[int], limit: int) -> tuple[Sequence[int], str | None]:
    """The first task numbers, and the cursor of the rest if there are more."""
    return numbers[:limit], str(numbers[limit - 1]) if len(numbers) > limit else None


class BrokenTask(Schema):
    number: int
    task_id: UUID
    prompt: str


def broken_tasks(run: Run, checks: Iterable[Check]) -> list[BrokenTask]:
    return broken_tasks_of({run.id: checks})[run.id]


def broken_tasks_of(checks: Mapping[UUID, Iterable[Check]]) -> dict[UUID, list[BrokenTask]]:
    """By run. A stored summary holds only their numbers, since a prompt can be erased."""
    listed = Q(id__in=[])
    for run_id, each in checks.items():
        listed |= Q(run=run_id, task_number__in={n for check in each for n in check.task_numbers})
    attempts = Attempt.objects.filter(listed, cell_number=0).order_by("task_number")
    found = defaultdict(list)
    for run_id, number, task_id, prompt in attempts.values_list(
        "run", "task_number", "revision__task_id", Left("revision__prompt", 1000)
    ):
        found[run_id].append(
            BrokenTask(number=number, task_id=task_id, prompt=excerpt(prompt, 160))
        )
    return found


@dataclass(frozen=True)
class TaskFilter:
    show: str = ""
    focus: int = 0  # The value that "regressed", "improved" and `criterion` are about.
    criterion: str = ""
    words: str = ""
    metadata: Sequence[str] = ()


def matching_tasks(
    run: Run, wanted: TaskFilter, *, after: int = 0, backwards: bool = False
) -> Iterator[int]:
    """Task numbers, lazily: it reads a growing window of tasks at a time."""
    if run.finished_at and run.summary and run.summary.get(f"{wanted.show}Tasks") == 0:
        return
    size = FIRST_SCAN
    while after > 1 if backwards else after < run.task_count:
        first, last = (after - size, after - 1) if backwards else (after + 1, after + size)
        window = range(max(first, 1), min(last, run.task_count) + 1)
        yield from sorted(_matching(run, wanted, window), reverse=backwards)
        after, size = first if backwards else last, min(size * 5, LARGEST_SCAN)


def _matching(run: Run, wanted: TaskFilter, window: range) -> set[int]:
    numbers = set(window)
    attempts = run.attempts.filter(task_number__gte=window.start, task_number__lt=window.stop)
    if wanted.show in FILTERS:
        marks = marks_between(run, window)
        passing = shown(wanted.show, marks, run.repeats, wanted.focus)
        numbers = {number for number, each in zip(window, marks, strict=True) if each in passing}
    if numbers and (about := mentioning(wanted.words) & with_metadata(wanted.metadata)):
        firsts = attempts.filter(cell_number=0)
        tasks = Revision.objects.filter(about, id__range=bounds(firsts, "revision"))
        numbers &= _numbers(firsts.filter(revision__in=tasks))
    if numbers and wanted.criterion:
        first = wanted.focus * run.repeats
        numbers &= _numbers(
            attempts.exclude(outcome=Outcome.PASSED).filter(
                cell_number__range=(first, first + run.repeats - 1),
                grades__grading_pass=run.grading_pass,
                grades__criterion__name=wanted.criterion,
                grades__passed=False,
            )
        )
    return numbers


def _numbers(attempts: QuerySet[Attempt]) -> set[int]:
    return set(attempts.values_list("task_number", flat=True))


@dataclass(frozen=True)
class TaskRow:
    number: int
    task: Revision
    by_value: list[list[Attempt]]
    reason: str


def task_rows(run: Run, wanted: TaskFilter, *, after: int, limit: int) -> list[TaskRow]:
    numbers = list(islice(matching_tasks(run, wanted, after=after), limit))
    attempts = run.attempts.filter(task_number__in=numbers).order_by(*TASK_ORDER)
    by_task = defaultdict(list)
    for attempt in attempts.only("run", "revision", "task_number", "outcome", "error"):
        by_task[attempt.task_number].append(attempt)
    tasks = Revision.objects.only("task_id", "prompt").in_bulk(
        {each[0].revision_id for each in by_task.values()}
    )
    split = {number: split_by_value(run, each) for number, each in by_task.items()}
    reasons = _reasons(run, wanted, [a for values in split.values() for a in values[wanted.focus]])
    return [
        TaskRow(number, tasks[values[0][0].revision_id], values, reasons.get(number, ""))
        for number, values in split.items()
    ]


def split_by_value(run: Run, attempts: list[Attempt]) -> list[list[Attempt]]:
    return [attempts[at : at + run.repeats] for at in range(0, len(attempts), run.repeats)]


def _reasons(run: Run, wanted: TaskFilter, attempts: list[Attempt]) -> dict[int, str]:
    """By task number, the first thing that went wrong for the value in focus."""
    task_of = {attempt.id: attempt.task_number for attempt in attempts}
    grades = Grade.objects.filter(attempt_id__in=task_of, grading_pass=run.grading_pass)
    grades = grades.exclude(passed=True).order_by("passed", "id")
    if wanted.criterion:
        grades = grades.filter(criterion__name=wanted.criterion)
    reasons: dict[int, str] = {}
    why = Coalesce("overrule__reason", "reason")
    for attempt_id, name, reason in grades.values_list("attempt_id", "criterion__name", why):
        reasons.setdefault(task_of[attempt_id], f"{name}: {reason}")
    return {attempt.task_number: attempt.error for attempt in attempts if attempt.error} | reasons
