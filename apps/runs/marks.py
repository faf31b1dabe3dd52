"""A task's results in a run, as a string with one letter for each cell."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from apps.grading.statistics.comparison import Tally, paired_difference
from apps.runs.models import Outcome

OUTCOMES = {
    "p": Outcome.PASSED,
    "f": Outcome.FAILED,
    "a": Outcome.AGENT_ERROR,
    "o": Outcome.AGENT_ERROR,  # One caused by an outage.
    "j": Outcome.JUDGE_ERROR,
    "n": Outcome.NOT_RUN,
}
MARK_SQL = "CASE WHEN is_outage THEN 'o' ELSE left(outcome, 1) END"


def mark_of(outcome: str, is_outage: bool) -> str:
    return "o" if is_outage else outcome[0]


@lru_cache(maxsize=16_384)
def tally(marks: str) -> Tally:
    """Of one axis value's marks."""
    count = marks.count
    return Tally(count("p"), count("f") + count("a"), count("o"), count("j") + count("n"))


@lru_cache(maxsize=4096)
def tallies(marks: str, repeats: int) -> tuple[Tally, ...]:
    """One for each axis value."""
    return tuple(tally(marks[at : at + repeats]) for at in range(0, len(marks), repeats))


def _moved(values: Sequence[Tally], candidate: int) -> float:
    return float(paired_difference(values[0], values[candidate]) or 0)


def _is_suspect(marks: str, values: Sequence[Tally], _: int) -> bool:
    # That a lone value always fails says nothing against the task.
    return set(marks) == {"j"} or (set(marks) == {"f"} and len(values) > 1)


# Each takes a task's marks, its tallies and the index of the value in focus.
FILTERS: dict[str, Callable[[str, Sequence[Tally], int], bool]] = {
    "regressed": lambda _, values, focus: _moved(values, focus) < 0,
    "improved": lambda _, values, focus: _moved(values, focus) > 0,
    "flaky": lambda _, values, __: any(0 < each.passed < each.graded for each in values),
    "failed": lambda marks, _, __: "f" in marks,
    "error": lambda marks, _, __: any(mark in marks for mark in "aoj"),
    "suspect": _is_suspect,
}


def shown(show: str, found: Iterable[str], repeats: int, focus: int = 0) -> set[str]:
    """The marks that a filter lets through. Many tasks have the same, so each is tested once."""
    return {marks for marks in set(found) if FILTERS[show](marks, tallies(marks, repeats), focus)}
