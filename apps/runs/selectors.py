from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from uuid import UUID

from django.db import connection
from django.db.models import Prefetch, QuerySet
from django.db.models.functions import Coalesce, Left

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.core.api import Schema
from apps.core.text import excerpt
from apps.datasets.models import Revision
from apps.datasets.selectors import mentioning, with_metadata
from apps.runs.marks import FILTERS, MARKS_SQL, tallies
from apps.runs.models import Attempt, Grade, Run
from apps.runs.results import Check

FIRST_SCAN, LARGEST_SCAN = 200, 50_000
ATTEMPTS_AT_ONCE = 500
TASK_ORDER = ("task_number", "cell_number")


def runs(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Run]:
    found = Run.objects.within(workspaces).filter(benchmark__archived_at=None)
    return found.select_related("benchmark")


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
    size = max(ATTEMPTS_AT_ONCE // len(cells), 1)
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
    """A stored summary holds only their numbers, since a prompt can be erased."""
    numbers = {number for check in checks for number in check.task_numbers}
    attempts = run.attempts.filter(task_number__in=numbers, cell_number=0).order_by("task_number")
    rows = attempts.values_list("task_number", "revision__task_id", Left("revision__prompt", 1000))
    return [
        BrokenTask(number=number, task_id=task_id, prompt=excerpt(prompt, 160))
        for number, task_id, prompt in rows
    ]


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
    test, size = FILTERS.get(wanted.show), FIRST_SCAN
    while after > 1 if backwards else after < run.task_count:
        window = (after - size, after - 1) if backwards else (after + 1, after + size)
        numbers = set(range(max(window[0], 1), min(window[1], run.task_count) + 1))
        attempts = Attempt.objects.filter(run=run, task_number__range=window)
        if test:
            numbers = {
                number
                for number, marks in _marks(run, window)
                if test(marks, tallies(marks, run.repeats), wanted.focus)
            }
        if wanted.criterion:
            first = wanted.focus * run.repeats
            numbers &= _numbers(
                attempts.filter(
                    cell_number__range=(first, first + run.repeats - 1),
                    grades__grading_pass=run.grading_pass,
                    grades__criterion__name=wanted.criterion,
                    grades__passed=False,
                )
            )
        if about := mentioning(wanted.words, "revision__") & with_metadata(
            wanted.metadata, "revision__"
        ):
            numbers &= _numbers(attempts.filter(about, cell_number=0))
        yield from sorted(numbers, reverse=backwards)
        after, size = window[0] if backwards else window[1], min(size * 5, LARGEST_SCAN)


def _numbers(attempts: QuerySet[Attempt]) -> set[int]:
    return set(attempts.values_list("task_number", flat=True))


def _marks(run: Run, window: tuple[int, int]) -> list[tuple[int, str]]:
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT task_number, {MARKS_SQL} FROM {Attempt._meta.db_table}
                WHERE run_id = %s AND task_number BETWEEN %s AND %s GROUP BY task_number""",
            [run.id, *window],
        )
        return list(cursor.fetchall())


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
