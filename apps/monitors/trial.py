"""Tries an unsaved monitor on a few recent requests, to show what it says and would cost."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db.models import Min
from django.utils import timezone

from apps.accounts.models import Workspace
from apps.agents.providers import providers_of
from apps.engine import loop
from apps.engine.failures import CallError
from apps.engine.spending.budgets import ZERO, Payer
from apps.grading.definitions import Definition
from apps.grading.grader import Grader
from apps.monitors.grading import Request, requests_of, store_calls
from apps.monitors.models import Target
from apps.monitors.targeting import watched
from apps.runs.trials import LONGEST_SECONDS, PATIENCE
from apps.traces.models import Source, Turn

TRIED = 5
WEEK, DAY = timedelta(days=7), timedelta(days=1)


@dataclass(frozen=True)
class Trial:
    rows: list[Request]
    requests_a_day: float

    @property
    def cost_a_request(self) -> Decimal | None:
        if any(each.unpriced_calls for row in self.rows for each in row.calls):
            return None
        return sum((row.cost or ZERO for row in self.rows), ZERO) / len(self.rows)

    @property
    def cost_a_day(self) -> Decimal | None:
        each = self.cost_a_request
        return None if each is None else each * Decimal(self.requests_a_day)


def try_monitor(
    *,
    workspace: Workspace,
    criteria: Sequence[Definition],
    judge_model: str,
    pass_mark: float,
    targets: Sequence[Target],
) -> Trial:
    turns = watched(workspace.id, targets)
    latest = list(turns.exclude(input_span=None, output_span=None).order_by("-started_at")[:TRIED])
    if not latest:
        raise ValidationError("No stored request is in these targets' sample yet.")
    rows = requests_of(latest, criteria, targets, pass_mark=pass_mark, judge_model=judge_model)
    grader = Grader(providers_of(workspace.organization), judge_model, PATIENCE)
    failures = loop.submit(_grade_all(rows, grader, Payer.of(workspace))).result()
    store_calls(rows)
    for failure in filter(None, failures):
        raise ValidationError(failure.message) if isinstance(failure, CallError) else failure

    now = timezone.now()
    real = Turn.objects.within(workspace).filter(source=Source.REAL)
    first = real.aggregate(first=Min("started_at"))["first"]
    days = min(max(now - first, DAY), WEEK) / DAY
    return Trial(rows, turns.filter(started_at__gte=now - WEEK).count() / days)


async def _grade_all(
    rows: list[Request], grader: Grader, payer: Payer
) -> list[BaseException | None]:
    async def grade(request: Request) -> None:
        try:
            await asyncio.wait_for(request.grade(grader, payer), LONGEST_SECONDS)
        except TimeoutError:
            request.give_up(f"No verdict within the {LONGEST_SECONDS} seconds of a trial.")

    # One failure must not end the wait while other calls, which cost money, are under way.
    return await asyncio.gather(*map(grade, rows), return_exceptions=True)
