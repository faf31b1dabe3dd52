"""A run's marks and scores in columns, from which its figures are worked out."""

import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import connection

from apps.grading.statistics.comparison import Tally
from apps.runs.keeping import kept_for
from apps.runs.marks import MARK_SQL, tally
from apps.runs.models import Attempt, Run

NO_SCORE = -1
# In attempts. On their way to or from the database, they take many times their size in memory.
ATTEMPTS_AT_ONCE, LARGEST_KEPT = 250_000, 1_000_000
MARKS = f"string_agg({MARK_SQL}, '')"
# Packed, since a row or an array element for each attempt takes several times as long to read.
SCORES = f"string_agg(float8send(coalesce(score, {NO_SCORE})), '')"
REVISIONS = "string_agg(int8send(revision_id), '') FILTER (WHERE cell_number = 0)"


@dataclass(frozen=True)
class Sheet:
    """A row for each task. `marks` and `scores` have a column for each cell."""

    numbers: Sequence[int]
    revisions: Sequence[int]
    marks: list[str]
    scores: list[Sequence[float]]

    def only(self, numbers: Sequence[int]) -> "Sheet":
        """Those tasks of a whole run's sheet, in that order."""
        if numbers == self.numbers:
            return self
        rows = [number - 1 for number in numbers]
        return Sheet(
            numbers,
            array("q", [self.revisions[row] for row in rows]),
            ["".join([column[row] for row in rows]) for column in self.marks],
            [array("d", [column[row] for row in rows]) for column in self.scores],
        )

    def beside(self, left: "Sheet") -> "Sheet":
        """With the cells of `left`, whose rows match its own, before its own."""
        return Sheet(
            self.numbers, self.revisions, left.marks + self.marks, left.scores + self.scores
        )

    def task_marks(self, cells: slice = slice(None)) -> Iterator[str]:
        return map("".join, zip(*self.marks[cells], strict=True))

    def tallies(self, cells: slice) -> Counter[Tally]:
        found = Counter(self.task_marks(cells))
        return histogram((tally(marks), tasks) for marks, tasks in found.items())

    def mean_scores(self, cells: slice) -> Iterator[float | None]:
        for scores in zip(*self.scores[cells], strict=True):
            known = [each for each in scores if each != NO_SCORE] if NO_SCORE in scores else scores
            yield sum(known) / len(known) if known else None


def histogram(weighted: Iterable[tuple[Any, int]]) -> Counter[Any]:
    sample: Counter[Any] = Counter()
    for value, tasks in weighted:
        if value is not None:
            sample[value] += tasks
    return sample


def sheet_of(run: Run) -> Sheet:
    """Never out of date, so a gate may read it."""
    if run.finished_at and run.total <= LARGEST_KEPT:
        return kept_for([run], "sheet", lambda: _sheet(run))
    return _sheet(run)


def until_decided(run: Run, sheet: Sheet) -> Sheet:
    """What was under way when a run was decided is counted, but is no part of the evidence."""
    if not run.decided_at_attempt:
        return sheet
    firsts = run.attempts.filter(id__lte=run.decided_at_attempt, cell_number=0)
    return sheet.only(sorted(firsts.values_list("task_number", flat=True)))


def marks_between(run: Run, numbers: range) -> list[str]:
    (marks,), cells = _read(run, numbers, MARKS), run.cell_count
    return [marks[at : at + cells] for at in range(0, len(marks), cells)]


def _sheet(run: Run) -> Sheet:
    numbers, cells = range(1, run.task_count + 1), run.cell_count
    marks, scores, revisions = "", array("d"), array("q")
    size = ATTEMPTS_AT_ONCE // cells
    for at in range(0, len(numbers), size):
        read = _read(run, numbers[at : at + size], MARKS, SCORES, REVISIONS)
        marks += read[0]
        scores += _unpacked("d", read[1])
        revisions += _unpacked("q", read[2])
    return Sheet(
        numbers,
        revisions,
        [marks[cell::cells] for cell in range(cells)],
        [scores[cell::cells] for cell in range(cells)],
    )


def _unpacked(kind: str, packed: bytes) -> "array[Any]":
    values = array(kind, packed)
    if sys.byteorder == "little":
        values.byteswap()
    return values


def _read(run: Run, numbers: range, *columns: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT {", ".join(columns)} FROM (
                    SELECT * FROM {Attempt._meta.db_table}
                    WHERE run_id = %s AND task_number >= %s AND task_number < %s
                    ORDER BY task_number, cell_number) attempt""",
            [run.id, numbers.start, numbers.stop],
        )
        return cursor.fetchone()
