"""How a judge's passes and fails compare with people's."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple, Self

from apps.grading.statistics.intervals import Interval, wilson


class Share(NamedTuple):
    rate: float
    interval: Interval


class Confusion(NamedTuple):
    both_passed: int = 0
    wrongly_passed: int = 0  # By the judge: people failed them.
    wrongly_failed: int = 0
    both_failed: int = 0
    worth: float = 1.0  # Of one answer, as a share of an independent one.

    @classmethod
    def of(cls, answers: Iterable[tuple[Hashable, bool, bool]]) -> Self:
        """From each answer's task or session, the judge's verdict and people's.

        Answers to one task may be copies of each other, so they are worth what they would be
        then: Kish's effective sample size.
        """
        rows = list(answers)
        if not rows:
            return cls()
        cells = Counter((judge, people) for _, judge, people in rows)
        sizes = Counter(unit for unit, _, _ in rows).values()
        worth = len(rows) / sum(size**2 for size in sizes)
        return cls(
            cells[True, True], cells[True, False], cells[False, True], cells[False, False], worth
        )

    @property
    def people_passed(self) -> int:
        return self.both_passed + self.wrongly_failed

    @property
    def people_failed(self) -> int:
        return self.both_failed + self.wrongly_passed

    @property
    def total(self) -> int:
        return self.people_passed + self.people_failed

    @property
    def agreement(self) -> Share | None:
        return self._share(self.both_passed + self.both_failed, self.total)

    @property
    def sensitivity(self) -> Share | None:
        """Of the answers that people pass, the share that the judge passes."""
        return self._share(self.both_passed, self.people_passed)

    @property
    def specificity(self) -> Share | None:
        """Of the answers that people fail, the share that the judge fails."""
        return self._share(self.both_failed, self.people_failed)

    @property
    def kappa(self) -> float | None:
        """Cohen's. It is undefined when both sides gave one and the same verdict throughout."""
        judge_passed = self.both_passed + self.wrongly_passed
        judge_failed = self.total - judge_passed
        by_chance = judge_passed * self.people_failed + judge_failed * self.people_passed
        disagreed = self.wrongly_passed + self.wrongly_failed
        return 1 - disagreed * self.total / by_chance if by_chance else None

    def _share(self, part: int, whole: int) -> Share | None:
        return Share(part / whole, wilson(part / whole, whole * self.worth)) if whole else None
