"""A run's spend cap, and whether a cap can hold for it."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db.models import Sum

from apps.agents.prices import MILLION
from apps.agents.providers import ProviderConfig, find_model
from apps.core.templatetags.formats import money
from apps.engine.spending.budgets import ZERO, Payer, balances, open_budget
from apps.engine.spending.worst_case import UNPRICED_ENDPOINT, rates_of, unpriced
from apps.grading.definitions import Definition, Judge
from apps.runs.models import Run


def _traced_cost(run: Run) -> Decimal:
    costs = run.attempts.aggregate(Sum("cost"), Sum("judge_cost"))
    return sum(filter(None, costs.values()), ZERO)


def set_cap(run: Run, limit: Decimal) -> None:
    run.max_cost = limit
    name = "The run's spend cap"
    open_budget(
        run.budget, run.workspace_id, name=name, limit=limit, spent=lambda: _traced_cost(run)
    )


def charged(run: Run) -> Decimal | None:
    """What its cap has counted: its cost, and the worst case of each call whose reply was lost."""
    return charged_by_budget([run]).get(run.budget)


def charged_by_budget(runs: Iterable[Run]) -> dict[str, Decimal]:
    capped = [run.budget for run in runs if run.max_cost is not None]
    return {key: each.spent for key, each in balances(capped).items()} if capped else {}


def check_priced(
    run: Run,
    criteria: Iterable[Definition],
    providers: Mapping[str, ProviderConfig],
    *,
    with_agents: bool = True,
) -> None:
    """Under a cap of either kind, whatever the run will call must have a price, and room."""
    payer = Payer.of(run.workspace)
    if run.max_cost is None and not payer.budgets:
        return
    names = {each.model or run.judge_model for each in criteria if isinstance(each, Judge)}
    reservations = []  # The least that a call to each would set aside.
    for spec in run.specs if with_agents else ():
        if spec.endpoint:
            if spec.endpoint.most_cost_usd is None:
                raise ValidationError({"max_cost": UNPRICED_ENDPOINT.format(spec.label)})
            reservations.append(Decimal(str(spec.endpoint.most_cost_usd)))
        if spec.kind == "built_in":
            names.add(spec.model)
    for name in sorted(names):
        if (rates := rates_of(find_model(providers, name), payer.prices)) is None:
            raise ValidationError({"max_cost": unpriced(name)})
        reservations.append(run.max_output_tokens * rates.output / MILLION + rates.request)
    for month in balances(payer.budgets).values() if reservations else ():
        if month.limit - month.spent < max(reservations):
            raise ValidationError(
                f"{month.name} of {money(month.limit)} is used up: {money(month.spent)} is spent, "
                "and the rest does not cover a call. An admin can raise it under Settings, Prices."
            )
