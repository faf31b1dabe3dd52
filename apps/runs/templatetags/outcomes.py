from collections.abc import Iterable

from django import template
from django.utils.safestring import SafeString, mark_safe

from apps.runs.models import Attempt, Grade, Outcome

register = template.Library()

SIGNS: dict[str, str] = {
    Outcome.PASSED: "✓",
    Outcome.FAILED: "✕",
    Outcome.AGENT_ERROR: "!",
    Outcome.JUDGE_ERROR: "?",
    Outcome.NOT_RUN: "·",
}
# A page can hold thousands of these, which the template engine would take a second to draw.
MARKS: dict[str, str] = {
    each: f'<span class="mark is-{each}" role="img" aria-label="{each.label}">{SIGNS[each]}</span>'
    for each in Outcome
}


@register.filter
def sign(outcome: str) -> str:
    return SIGNS[outcome]


@register.filter
def outcome_label(outcome: str) -> str:
    return Outcome(outcome).label


@register.filter
def marks(attempts: Iterable[Attempt]) -> SafeString:
    return mark_safe("".join(MARKS[attempt.outcome] for attempt in attempts))


@register.filter
def other_verdicts(grade: Grade) -> list[bool]:
    """Those that the criterion did not give."""
    own = grade.overrule.original_passed if hasattr(grade, "overrule") else grade.passed
    return [verdict for verdict in (True, False) if verdict is not own]
