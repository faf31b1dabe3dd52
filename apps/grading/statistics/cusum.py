"""Whether a pass rate has fallen by more than chance explains: Page's CUSUM, on single grades."""

import math
from dataclasses import dataclass
from typing import NamedTuple

FEWEST_IN_BASELINE = 300
MOST_IN_BASELINE = 5000  # Older grades fade, so that it follows a lasting rise.
# It is tuned to a fall such as from 90% to 72%, and to one of at least five points.
ODDS_RATIO, SMALLEST_FALL = 3.5, 0.05
THRESHOLD = 7.5
RECOVERY_THRESHOLD = 11  # Higher, or a lasting fall would be called over now and then.
LOWEST_RATE = 0.1  # Below it, there is little left to fall.
CAUTION = 0.5  # In standard errors.


class Change(NamedTuple):
    has_fallen: bool
    baseline_rate: float
    rate: float
    grades: int


@dataclass
class Cusum:
    baseline_passes: float = 0
    baseline_size: float = 0
    # The grades under test, since the evidence last stood at zero. The baseline leaves them out.
    passes: int = 0
    size: int = 0
    evidence: float = 0
    has_fallen: bool = False

    @property
    def is_testing(self) -> bool:
        size = self.baseline_size
        return size >= FEWEST_IN_BASELINE and self.baseline_passes >= LOWEST_RATE * size

    def add(self, passed: bool) -> Change | None:
        """After a fall, the same test runs the other way, for the recovery."""
        self.passes, self.size = self.passes + passed, self.size + 1
        if self.is_testing:
            usual, lower = self._rates()
            ratio = lower / usual if passed else (1 - lower) / (1 - usual)
            self.evidence += -math.log(ratio) if self.has_fallen else math.log(ratio)
        if 0 < self.evidence < (RECOVERY_THRESHOLD if self.has_fallen else THRESHOLD):
            return None
        change = None
        if self.evidence > 0:
            self.has_fallen = not self.has_fallen
            baseline = self.baseline_passes / self.baseline_size
            change = Change(self.has_fallen, baseline, self.passes / self.size, self.size)
        elif not self.has_fallen:
            self._learn()
        self.passes, self.size, self.evidence = 0, 0, 0
        return change

    def _rates(self) -> tuple[float, float]:
        rate = (self.baseline_passes + 0.5) / (self.baseline_size + 1)
        # A little low, or a lucky start would pass for the usual rate.
        usual = rate - CAUTION * math.sqrt(rate * (1 - rate) / self.baseline_size)
        return usual, min(usual / (usual + ODDS_RATIO * (1 - usual)), usual - SMALLEST_FALL)

    def _learn(self) -> None:
        size = self.baseline_size + self.size
        kept = min(1, MOST_IN_BASELINE / size)
        self.baseline_passes = (self.baseline_passes + self.passes) * kept
        self.baseline_size = size * kept
