from collections.abc import Iterator
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from apps.accounts.models import Workspace
from apps.agents.prices import PriceBook
from apps.traces import calls, locks, store
from apps.traces.models import Turn


def reprice(workspace: Workspace, since: datetime | None) -> Iterator[tuple[int, int]]:
    """Prices stored calls afresh. Yields, for each batch, its turns and its changed calls."""
    prices, last_id = PriceBook.of(workspace.organization_id), 0
    remaining = turns_since(workspace, since).order_by("id").values_list("id", "trace_id")
    while batch := list(remaining.filter(id__gt=last_id)[: locks.TURNS_AT_ONCE]):
        last_id = batch[-1][0]
        with transaction.atomic():
            turns = locks.lock_turns(workspace.id, [trace_id for _, trace_id in batch])
            spans, changes = calls.spans_of(turns), []
            for turn in turns:
                altered = []
                for span in spans[turn.id]:
                    before = span.rates, span.cost
                    span.price(prices)
                    if (span.rates, span.cost) != before:
                        altered.append(span)
                if altered:
                    changes.append(store.revise(turn, spans[turn.id], altered=altered))
            store.write(changes)
        yield len(batch), sum(len(change.altered) for change in changes)


def turns_since(workspace: Workspace, since: datetime | None) -> QuerySet[Turn]:
    turns = Turn.objects.within(workspace)
    return turns.filter(started_at__gte=since) if since else turns
