"""Tasks whose results say more about the task, or its criteria, than about what answered it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Literal
from uuid import UUID

from apps.core.api import Paged, Schema
from apps.core.text import excerpt
from apps.grading.exact_match import last_number
from apps.runs import selectors, task_list
from apps.runs.models import Attempt, Outcome, Run

Kind = Literal["same_answer", "always_fails", "judge_error"]


class Suspect(Schema):
    task_id: UUID
    number: int
    prompt: str
    golden: str | None
    kind: Kind
    reason: str


def page(run: Run, *, after: int, limit: int) -> Paged[Suspect]:
    found = task_list.matching_tasks(run, task_list.TaskFilter(show="suspect"), after=after)
    numbers, cursor = selectors.numbered_page(list(islice(found, limit + 1)), limit)
    return Paged(items=described(run, numbers), next_cursor=cursor)


def described(run: Run, numbers: Sequence[int]) -> list[Suspect]:
    attempts = selectors.graded_attempts(run).filter(task_number__in=numbers)
    by_task = defaultdict(list)
    for attempt in attempts.select_related("revision").order_by("task_number"):
        by_task[attempt.task_number].append(attempt)
    return [_suspect(each) for each in by_task.values()]


def _suspect(attempts: Sequence[Attempt]) -> Suspect:
    first, task = attempts[0], attempts[0].revision
    kind: Kind
    if first.outcome == Outcome.JUDGE_ERROR:
        errors = (each.reason for each in first.grades.all() if each.passed is None)
        kind, reason = "judge_error", f"Always a judge error: {next(errors, first.error)}"
    elif task.golden is not None and (answer := _shared_answer(attempts, task.golden)):
        kind = "same_answer"
        reason = (
            f"All answer “{excerpt(answer, 40)}”, but “{excerpt(task.golden, 40)}” is expected."
        )
    else:
        kind, reason = "always_fails", "Every value fails it every time."
    return Suspect(
        task_id=task.task_id,
        number=first.task_number,
        prompt=task.prompt,
        golden=task.golden,
        kind=kind,
        reason=reason,
    )


def _shared_answer(attempts: Sequence[Attempt], expected: str) -> str:
    """What they all say in its place. Where the last number is graded, the wording may differ."""
    answers = [each.answer or "" for each in attempts]
    criteria = (each.criterion.definition for each in attempts[0].grades.all() if not each.passed)
    if any(each.get("match") == "number" for each in criteria):
        numbers = list(map(last_number, answers))
        is_same = len({each and each[0] for each in numbers}) == 1
        return numbers[0][1] if is_same and numbers[0] else ""
    said = {each.strip().casefold() for each in answers}
    return answers[0].strip() if len(said) == 1 and expected.strip().casefold() not in said else ""
