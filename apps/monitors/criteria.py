from collections.abc import Sequence

from apps.grading.definitions import Definition, parse_definition, parse_definitions
from apps.grading.verdicts import Verdict
from apps.monitors.models import Monitor


def criteria_of(monitor: Monitor) -> list[Definition]:
    """Its own, then the library's as they stand now."""
    bound = monitor.bindings.select_related("criterion").order_by("id")
    return [
        *parse_definitions(monitor.definitions),
        *(parse_definition(each.criterion.definition | {"weight": each.weight}) for each in bound),
    ]


def weigh(
    graded: Sequence[tuple[Definition, Verdict]], pass_mark: float
) -> tuple[bool | None, float | None]:
    """Whether the request passed, and its score. It has neither if a criterion erred."""
    if not graded or any(verdict.score is None for _, verdict in graded):
        return None, None
    total = sum(criterion.weight * (verdict.score or 0) for criterion, verdict in graded)
    score = total / sum(criterion.weight for criterion, _ in graded)
    return score >= pass_mark - 1e-9, score
