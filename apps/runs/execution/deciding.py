"""Whether a run's comparisons are settled, by the tasks that are done in their seeded order."""

from collections import Counter

from apps.grading.statistics.comparison import Tally, compare
from apps.runs.marks import mark_of, tallies
from apps.runs.models import Outcome, Run

AT_ONCE = 5000


class Decider:
    """It never looks past an unfinished task, or quick answers would count before slow ones."""

    def __init__(self, run: Run) -> None:
        self.run, self.last_attempt = run, 0
        self.pairs: list[Counter[tuple[Tally, Tally]]] = [Counter() for _ in run.specs[1:]]

    def decided_at(self) -> int | None:
        """The id of the last attempt that it took."""
        if self._read_on() and all(
            each.verdict in ("better", "worse") for each in compare(self.pairs, is_sequential=True)
        ):
            return self.last_attempt
        return None

    def _read_on(self) -> bool:
        run, before = self.run, self.last_attempt
        cells = len(run.specs) * run.repeats
        waiting = run.attempts.filter(outcome=Outcome.NOT_RUN).order_by("id")
        done = run.attempts.filter(id__gt=before).order_by("id")
        if first := waiting.values_list("id", flat=True).first():
            done = done.filter(id__lt=first)
        rows = list(done.values_list("id", "outcome", "is_outage")[: AT_ONCE * cells])
        for end in range(cells, len(rows) + 1, cells):
            marks = "".join(mark_of(*row[1:]) for row in rows[end - cells : end])
            baseline, *candidates = tallies(marks, run.repeats)
            for pairs, candidate in zip(self.pairs, candidates, strict=True):
                pairs[baseline, candidate] += 1
            self.last_attempt = rows[end - 1][0]
        return self.last_attempt > before
