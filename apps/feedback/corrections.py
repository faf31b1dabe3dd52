"""Correcting one pass rate, a run's or a monitor's, or saying why that cannot be done yet."""

from typing import Any, Literal, NamedTuple

from apps.core.api import Schema
from apps.core.text import counted
from apps.grading.statistics import correction
from apps.grading.statistics.confusion import Confusion
from apps.grading.statistics.correction import FEWEST_RATED, CannotCorrectError, Judged


class Correction(Schema):
    corrected_rate: float | None = None
    corrected_interval: tuple[float, float] | None = None
    method: Literal["own_ratings", "error_rates"] | None = None
    ratings: int = 0
    ratings_needed: int = 0
    note: str

    @property
    def is_vague(self) -> bool:
        """Whether the interval is so wide that the estimate, shown first, would mislead."""
        low, high = self.corrected_interval or (0, 0)
        return high - low > 0.6


class Decided(NamedTuple):
    """One value's answers that a judge decides."""

    answers: int
    judged: Judged
    rated: Confusion


def correct(decided: Decided | None, elsewhere: Confusion) -> dict[str, Any]:
    """The fields of a `Correction`."""
    if decided is None:
        return {"note": "This judge decides none of its answers."}
    answers, judged, own = decided
    if own.total >= FEWEST_RATED:
        share, ratings = correction.by_own_ratings(judged, own), own.total
        method, note = "own_ratings", f"From {ratings:,} of its own answers, rated at random."
    else:
        try:
            share, ratings = correction.by_error_rates(judged, elsewhere), elsewhere.total
        except CannotCorrectError as error:
            return _too_few(answers, own.total, str(error) if elsewhere.total else "")
        method = "error_rates"
        note = f"From the judge's error rates on {ratings:,} answers rated at random elsewhere."
    return {
        "corrected_rate": share.rate,
        "corrected_interval": share.interval,
        "method": method,
        "ratings": ratings,
        "note": note,
    }


def _too_few(answers: int, ratings: int, elsewhere: str) -> dict[str, Any]:
    needed = FEWEST_RATED - ratings if answers >= FEWEST_RATED else 0
    if needed:
        note = f"Too few random ratings: rate {needed} more of the answers that this judge decides."
    else:
        note = (
            f"This judge decides only {counted(answers, 'answer')} here, so it takes random "
            "ratings of other runs or chats."
        )
    if elsewhere:
        note += f" Those from elsewhere cannot be used. {elsewhere}"
    return {"ratings": ratings, "ratings_needed": needed, "note": note}
