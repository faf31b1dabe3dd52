"""What grading more requests would cost."""

from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db.models import Avg

from apps.agents.prices import PriceBook, Usage
from apps.agents.providers import find_model, providers_of
from apps.engine.spending.worst_case import rates_of
from apps.grading.definitions import Judge
from apps.grading.llm_judge import PROMPT
from apps.monitors.criteria import criteria_of
from apps.monitors.models import Monitor
from apps.monitors.selectors import GRADED
from apps.runs.estimate import CHARACTERS_A_TOKEN, VERDICT_TOKENS

LATEST_GRADES = 200
CHAT_TOKENS = 600


def likely_cost(monitor: Monitor, requests: int) -> Decimal | None:
    """From what its latest grades cost, or with none, from its judges' prices."""
    latest = monitor.results.filter(state__in=GRADED).exclude(graded_at=None).order_by("-graded_at")
    each = latest[:LATEST_GRADES].aggregate(cost=Avg("cost"))["cost"] or _by_prices(monitor)
    return None if each is None else each * requests


def _by_prices(monitor: Monitor) -> Decimal | None:
    organization, total = monitor.workspace.organization, Decimal(0)
    providers, prices = providers_of(organization), PriceBook.of(organization.id)
    for judge in (each for each in criteria_of(monitor) if isinstance(each, Judge)):
        try:
            rates = rates_of(find_model(providers, judge.model or monitor.judge_model), prices)
        except ValidationError:
            return None
        if rates is None:
            return None
        framing = len(PROMPT + judge.instructions) // CHARACTERS_A_TOKEN
        total += rates.cost(Usage(framing + CHAT_TOKENS, VERDICT_TOKENS)) or 0
    return total
