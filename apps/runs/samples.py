"""Pass rates and scores, with their intervals, for a part of a sheet."""

from collections import Counter
from collections.abc import Callable

from apps.grading.statistics import intervals
from apps.grading.statistics.sequential import anytime_interval
from apps.runs import results
from apps.runs.models import Run
from apps.runs.sheets import Sheet, histogram


class Sample:
    """Some cells' results on a sheet's tasks. A task counts once, however many its repeats."""

    def __init__(self, run: Run, sheet: Sheet, cells: slice) -> None:
        self.is_sequential, self.tallies = run.is_sequential, sheet.tallies(cells)
        self.rates = histogram(
            (each.passed / each.graded, n) for each, n in self.tallies.items() if each.graded
        )
        self.scores = histogram(Counter(sheet.mean_scores(cells)).items())
        count = "".join(sheet.marks[cells]).count
        # A model that broke the run without one graded answer has no rate, least of all 0%.
        unmeasured = bool(run.error) and not (count("p") or count("f"))
        self.counts = results.Counts(
            passed=count("p"),
            failed=count("f"),
            agent_errors=count("a") + count("o"),
            judge_errors=count("j"),
            not_run=count("n"),
            pass_rate=None if unmeasured else intervals.mean(self.rates),
            score=None if unmeasured else intervals.mean(self.scores),
        )

    def interval(self) -> intervals.Interval | None:
        if self.counts.pass_rate is None:
            return None
        if self.is_sequential:
            return anytime_interval(self.rates)
        return intervals.wilson(self.counts.pass_rate, self.rates.total())

    def score_interval(self) -> intervals.Interval | None:
        if self.counts.score is None:
            return None
        return (anytime_interval if self.is_sequential else intervals.score_interval)(self.scores)

    def mean_chance(self, chance: Callable[[int, int, int], float], k: int) -> float | None:
        chances = (
            (chance(each.passed, each.graded, k), tasks)
            for each, tasks in self.tallies.items()
            if each.graded >= k
        )
        return None if self.counts.pass_rate is None else intervals.mean(histogram(chances))
