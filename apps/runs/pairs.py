"""Values set against each other, task by task."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from apps.grading.statistics import intervals
from apps.grading.statistics.comparison import Pairs, compare, paired_difference
from apps.grading.statistics.sequential import anytime_interval
from apps.runs.marks import tally
from apps.runs.models import Run
from apps.runs.results import ComparisonResult, RunName
from apps.runs.sheets import Sheet, histogram


class Side(NamedTuple):
    """One value of a run, and where a sheet has its cells."""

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

    def marks(self, sheet: Sheet) -> Iterator[tuple[str, ...]]:
        return zip(*(sheet.task_marks(side.cells) for side in self), strict=True)

    def tallies(self, sheet: Sheet) -> Pairs:
        found = Counter(self.marks(sheet))
        return histogram((tuple(map(tally, marks)), tasks) for marks, tasks in found.items())

    def score_gains(self, sheet: Sheet) -> Counter[float]:
        scores = zip(*(sheet.mean_scores(side.cells) for side in self), strict=True)
        return Counter(new - old for old, new in scores if old is not None and new is not None)

    def moved(self, sheet: Sheet) -> dict[str, "array[int]"]:
        """The numbers of the tasks that improved, and of those that regressed."""
        found = {"improved": array("i"), "regressed": array("i")}
        for number, marks in zip(sheet.numbers, self.marks(sheet), strict=True):
            if movement := _movement(*marks):
                found[movement].append(number)
        return found


@lru_cache(maxsize=4096)
def _movement(before: str, after: str) -> str:
    moved = paired_difference(tally(before), tally(after))
    return "" if not moved else "improved" if moved > 0 else "regressed"


def own_pairs(run: Run) -> list[Pair]:
    return [Pair(Side.of(run, 0), Side.of(run, value)) for value in range(1, len(run.specs))]


class Matchup(NamedTuple):
    """Comparisons, with the pairs and the sheet that they came from."""

    sheet: Sheet
    pairs: Sequence[Pair]
    comparisons: list[ComparisonResult]


def compare_pairs(
    sheet: Sheet,
    pairs: Sequence[Pair],
    *,
    is_sequential: bool,
    baseline_run: RunName | None = None,
) -> Matchup:
    """The pairs are one family for Holm's method."""
    samples = [pair.tallies(sheet) for pair in pairs]
    gain_range: Callable[[intervals.Sample], intervals.Interval] = (
        partial(anytime_interval, floor=-1) if is_sequential else intervals.difference_interval
    )
    found = []
    for pair, comparison in zip(pairs, compare(samples, is_sequential=is_sequential), strict=True):
        gains = pair.score_gains(sheet)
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
    return Matchup(sheet, pairs, found)
