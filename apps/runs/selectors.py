from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar
from uuid import UUID

from django.db.models import Count, Max, Min, Prefetch, Q, QuerySet
from django.db.models.functions import Left

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.agents.specs import AgentSpec
from apps.core.api import Schema
from apps.core.text import excerpt
from apps.runs.models import Attempt, Grade, Run
from apps.runs.results import Check

T = TypeVar("T")
ATTEMPTS_AT_ONCE = 500
TASK_ORDER = ("task_number", "cell_number")


def runs(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Run]:
    found = Run.objects.within(workspaces).filter(benchmark__archived_at=None)
    return found.select_related("benchmark")


def answered_by(attempt: Attempt) -> AgentSpec:
    return attempt.run.specs[attempt.cell_number // attempt.run.repeats]


def split_by_value(run: Run, attempts: list[Attempt]) -> list[list[Attempt]]:
    return [attempts[at : at + run.repeats] for at in range(0, len(attempts), run.repeats)]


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
