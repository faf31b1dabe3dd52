"""A monitor's day is a UTC day, by when the grading is done."""

from datetime import datetime
from decimal import Decimal

from django.db.models import Sum
from django.utils import timezone

from apps.engine.models import Budget
from apps.engine.spending.budgets import ZERO, Payer, balances, open_budget
from apps.monitors.models import Monitor


def _today() -> datetime:
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)


def _key(monitor: Monitor) -> str:
    return f"monitor:{monitor.id}:{_today():%F}"


def _cost_today(monitor: Monitor) -> Decimal:
    results = monitor.results.filter(graded_at__gte=_today())
    cost: Decimal = results.aggregate(cost=Sum("cost", default=ZERO))["cost"]
    return cost


def payer_of(monitor: Monitor) -> Payer:
    if monitor.daily_cap is None:
        # A cap that comes back must start from the results' own costs.
        Budget.objects.filter(key=_key(monitor)).delete()
        return Payer.of(monitor.workspace)
    budget = open_budget(
        _key(monitor),
        monitor.workspace_id,
        name="The monitor's daily spend cap",
        limit=monitor.daily_cap,
        spent=lambda: _cost_today(monitor),
    )
    return Payer.of(monitor.workspace, budget)


def spent_today(monitor: Monitor) -> Decimal | None:
    """As the cap counts it, which includes calls whose reply was lost."""
    key = _key(monitor)
    if balance := balances([key]).get(key):
        return balance.spent
    return _cost_today(monitor) or None
