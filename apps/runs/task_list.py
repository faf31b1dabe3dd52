"""The tasks of a run that pass a filter, as the Run page lists them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from apps.datasets.metadata import with_metadata
from apps.datasets.models import Revision
from apps.datasets.selectors import mentioning
from apps.runs.marks import FILTERS, shown
from apps.runs.models import Attempt, Grade, Outcome, Run
from apps.runs.selectors import TASK_ORDER, bounds, split_by_value
from apps.runs.sheets import marks_between

FIRST_SCAN, LARGEST_SCAN = 200, 50_000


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
