"""Spend caps, as the database holds them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Self
from uuid import UUID

from django.db import transaction
from django.db.models import Q, Sum
from django.db.models.functions import Now
from django.utils import timezone

from apps.accounts.models import Workspace
from apps.agents.prices import PriceBook
from apps.core.ids import new_id
from apps.engine.models import Budget, MonthlyCap, Share
from apps.traces import rollups
from apps.traces.models import Source

ZERO = Decimal(0)
SILENT = timedelta(seconds=15)
# A call's cost has a bound only if its output has one.
MOST_OUTPUT_TOKENS = 4096


@dataclass(frozen=True)
class Payer:
    """Whose calls these are: their prices, and the budgets that must cover them."""

    workspace_id: UUID
    prices: PriceBook
    budgets: tuple[str, ...] = ()
    most_output_tokens: int = MOST_OUTPUT_TOKENS

    @classmethod
    def of(cls, workspace: Workspace, *budgets: str) -> Self:
        prices = PriceBook.of(workspace.organization_id)
        return cls(workspace.id, prices, (*budgets, *this_month(workspace.id)))


def open_budget(
    key: str, workspace_id: UUID, *, name: str, limit: Decimal, spent: Callable[[], Decimal]
) -> str:
    """Makes it, or sets its limit. `spent` gives what the work cost before it had a cap."""
    new: dict[str, Any] = {"workspace_id": workspace_id, "name": name, "limit": limit}
    budget, _ = Budget.objects.get_or_create(key=key, defaults=new | {"spent_before": spent})
    if budget.limit != limit:
        Budget.objects.filter(key=key).update(limit=limit)
    return key


def this_month(workspace_id: UUID) -> list[str]:
    """The workspace's budget, if it has a cap."""
    return [
        open_budget(
            f"month:{workspace_id}:{timezone.now():%Y-%m}",
            workspace_id,
            name="The workspace's monthly spend cap",
            limit=cap.limit,
            spent=lambda: traced_this_month(workspace_id),
        )
        for cap in MonthlyCap.objects.filter(workspace_id=workspace_id)
    ]


def traced_this_month(workspace_id: UUID) -> Decimal:
    start = timezone.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    own = [each for each in Source.values if each != Source.REAL]
    rows = rollups.between([start]).filter(workspace=workspace_id, source__in=own, dimension="")
    spent: Decimal = rows.aggregate(spent=Sum("cost", default=ZERO))["spent"]
    return spent


@dataclass
class Balance:
    name: str
    limit: Decimal
    spent: Decimal
    reserved: Decimal


def balances(keys: Sequence[str], *, apart_from: Sequence[UUID] = ()) -> dict[str, Balance]:
    others = ~Q(shares__id__any=apart_from)
    is_live = Q(shares__seen_at__gte=Now() - SILENT)
    found = Budget.objects.filter(key__any=keys).annotate(
        settled=Sum("shares__settled", filter=others, default=ZERO),
        lost=Sum("shares__reserved", filter=others & ~is_live, default=ZERO),
        held=Sum("shares__reserved", filter=others & is_live, default=ZERO),
    )
    return {
        each.key: Balance(
            each.name, each.limit, each.spent_before + each.settled + each.lost, each.held
        )
        for each in found
    }


@dataclass
class Tab:
    """This process's `Share`."""

    id: UUID = field(default_factory=new_id)
    settled: Decimal = ZERO
    reserved: Decimal = ZERO
    stored: Decimal = ZERO  # The part of `settled` that has been written.


class Wish(NamedTuple):
    budgets: Sequence[str]
    amount: Decimal


@transaction.atomic
def exchange(
    tabs: Mapping[str, Tab], wishes: Sequence[Wish]
) -> tuple[list[bool | Balance], dict[str, Tab]]:
    """Stores the tabs. A wish is reserved (True), must wait (False), or is more than is left."""
    tabs = {key: replace(tab) for key, tab in tabs.items()}
    locked = Budget.objects.filter(key__any=tabs).order_by("key").select_for_update(no_key=True)
    keys = list(locked.values_list("key", flat=True))  # A cap that was lifted has no row.
    shares = Share.objects.filter(id__any=[tab.id for tab in tabs.values()])
    for key in tabs.keys() - set(shares.values_list("budget", flat=True)):
        tabs[key].settled -= tabs[key].stored  # A cap that is set again has counted that already.
    found = balances(keys, apart_from=[tab.id for tab in tabs.values()])
    answers: list[bool | Balance] = []
    blocked: set[str] = set()  # First come, first served, or a costly call would never start.
    for wish in wishes:
        left = {
            key: found[key].limit - found[key].spent - tabs[key].settled
            for key in wish.budgets
            if key in found
        }
        if short := [key for key in left if wish.amount > left[key]]:
            answers.append(found[short[0]])
        elif full := {
            key
            for key in left
            if key in blocked or wish.amount > left[key] - found[key].reserved - tabs[key].reserved
        }:
            blocked |= full
            answers.append(False)
        else:
            for key in left:
                tabs[key].reserved += wish.amount
            answers.append(True)
    Share.objects.bulk_create(
        [
            Share(
                id=tab.id, budget_id=key, settled=tab.settled, reserved=tab.reserved, seen_at=Now()
            )
            for key, tab in tabs.items()
            if key in keys
        ],
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["settled", "reserved", "seen_at"],
    )
    return answers, tabs
