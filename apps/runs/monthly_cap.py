"""The most that a workspace may spend on models in a month."""

from decimal import Decimal
from typing import NamedTuple

from django.db import transaction

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.engine.models import Budget, MonthlyCap
from apps.engine.spending.budgets import balances, this_month, traced_this_month


class Month(NamedTuple):
    limit: Decimal | None
    spent: Decimal


def month_of(workspace: Workspace) -> Month:
    for balance in balances(this_month(workspace.id)).values():
        return Month(balance.limit, balance.spent)
    return Month(None, traced_this_month(workspace.id))


@transaction.atomic
def set_monthly_cap(*, actor: Actor, workspace: Workspace, limit: Decimal | None) -> None:
    """Work under way follows the month's budget, so that changes with the cap or goes with it."""
    before = month_of(workspace).limit
    if limit is None:
        Budget.objects.filter(key__in=this_month(workspace.id)).delete()
        MonthlyCap.objects.filter(workspace=workspace).delete()
    else:
        MonthlyCap.objects.update_or_create(workspace=workspace, defaults={"limit": limit})
        this_month(workspace.id)
    audit.record(
        actor, "monthly_cap.changed", workspace.name, before={"usd": before}, after={"usd": limit}
    )
