"""What two runs share: which tasks are the same, and which value meets which."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from django.db import connection

from apps.datasets.models import Revision
from apps.runs.models import Run
from apps.runs.pairs import Matchup, Pair, Side, compare_pairs
from apps.runs.results import RunName
from apps.runs.sheets import Sheet, sheet_of, until_decided


class Twins(NamedTuple):
    """The shared tasks, by their numbers in the later run and in its order."""

    numbers: Sequence[int]
    baseline_numbers: Sequence[int]
    with_new_prompt: Sequence[int] = ()
    with_new_expected: Sequence[int] = ()

    @property
    def edited(self) -> list[int]:
        return sorted({*self.with_new_prompt, *self.with_new_expected})

    def in_baseline(self, number: int) -> int:
        return self.baseline_numbers[bisect_left(self.numbers, number)]


def share_tasks(baseline: Run, run: Run) -> bool:
    return bool(_twins(until_decided(baseline, sheet_of(baseline)), sheet_of(run)).numbers)


def matchup(baseline: Run, run: Run) -> tuple[Twins, Matchup]:
    before, after = sheet_of(baseline), sheet_of(run)
    twins = _twins(until_decided(baseline, before), until_decided(run, after))
    return twins, compare_pairs(
        after.only(twins.numbers).beside(before.only(twins.baseline_numbers)),
        pairs_between(baseline, run),
        is_sequential=baseline.is_sequential or run.is_sequential,
        baseline_run=name_of(baseline, seen_from=run),
    )


class Task(NamedTuple):
    number: int
    id: str
    asked: str
    expected: str


def _twins(before: Sheet, after: Sheet) -> Twins:
    if before.revisions == after.revisions:
        return Twins(after.numbers, before.numbers)
    old, new = (dict(zip(each.revisions, each.numbers, strict=True)) for each in (before, after))
    # Most tasks are usually one and the same revision, which need not be read.
    found = {new.pop(each): old.pop(each) for each in old.keys() & new.keys()}
    others = list(_matched(_described(old), _described(new))) if old and new else []
    found |= {task.number: twin.number for twin, task in others}
    numbers = array("i", sorted(found))
    return Twins(
        numbers,
        array("i", [found[number] for number in numbers]),
        [task.number for twin, task in others if twin.asked != task.asked],
        [task.number for twin, task in others if twin.expected != task.expected],
    )


def _described(numbers: Mapping[int, int]) -> list[Task]:
    """In order, given each revision's task number."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT id, task_id::text,
                    md5(prompt || earlier_messages::text || context::text || input_files::text),
                    md5(quote_nullable(golden) || expected_files::text)
                FROM {Revision._meta.db_table} WHERE id = ANY(%s::bigint[])""",
            [list(numbers)],
        )
        return sorted(Task(numbers[revision], *rest) for revision, *rest in cursor.fetchall())


def _matched(old: list[Task], new: list[Task]) -> Iterator[tuple[Task, Task]]:
    """By a task's id, and failing that by what it asks, so that copies of a dataset meet too."""
    by_id, new_ids = {task.id: task for task in old}, {task.id for task in new}
    by_question: dict[str, list[Task]] = defaultdict(list)
    for task in reversed(old):
        if task.id not in new_ids:
            by_question[task.asked].append(task)
    for task in new:
        if task.id in by_id:
            yield by_id[task.id], task
        elif alike := by_question.get(task.asked):
            yield alike.pop(), task


def pairs_between(baseline: Run, run: Run) -> list[Pair]:
    """Each value meets its namesake; else, in as many values, that in its place; else the first."""
    labels, pairs = [spec.label for spec in baseline.specs], []
    for value, spec in enumerate(run.specs):
        in_its_place = value if len(labels) == len(run.specs) else 0
        met = labels.index(spec.label) if spec.label in labels else in_its_place
        pairs.append(Pair(Side.of(baseline, met), Side.of(run, value, baseline.cell_count)))
    return pairs


def name_of(run: Run, *, seen_from: Run) -> RunName:
    elsewhere = "" if run.benchmark_id == seen_from.benchmark_id else f" of {run.benchmark.name}"
    return RunName(id=run.id, name=f"run {run.number}{elsewhere}")
