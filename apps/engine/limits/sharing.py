"""A provider's limit on calls at once, and each process's share of it, as the database has them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models.functions import Now

from apps.agents.models import Provider
from apps.agents.providers import ProviderConfig
from apps.engine.models import ProviderLoad

SILENT_SECONDS = 6  # Then a process counts as dead, and its share goes to the others.
TURN_SECONDS = 2  # Places that do not divide evenly go round.
KEPT_ON_BACKING_OFF = 0.7
LONGEST_PAUSE = 60
# An answer raises the limit by this much at first, and by a whole call after half a minute of calm.
FIRST_STEP, QUICKENING_SECONDS = 0.02, 5
FORGOTTEN_SECONDS = 300


class Overload(NamedTuple):
    episode: int
    in_flight: int
    retry_after: float
    refused_since: int = 0  # Of those in flight.


@dataclass(frozen=True)
class Report:
    """What a process has seen since its last one."""

    process: str
    wanted: int
    in_flight: int
    held: int  # The most that it may have in flight until it hears back.
    answers: int
    overload: Overload | None


class Grant(NamedTuple):
    places: int | None  # None if there is no limit.
    episode: int = 0
    pause: float = 0


class Share(NamedTuple):
    wanted: int
    in_flight: int
    held: int
    seen_at: float


def exchange(key: str, provider: ProviderConfig, report: Report) -> Grant:
    # Read afresh, since a run keeps the provider as it was at the start.
    stored = Provider.objects.filter(id=provider.stored_id) if provider.stored_id else ()
    set_limit = next((each.max_concurrency for each in stored), provider.max_concurrency)
    with transaction.atomic():
        ProviderLoad.objects.bulk_create([ProviderLoad(key=key)], ignore_conflicts=True)
        load = ProviderLoad.objects.select_for_update().annotate(now=Now()).get(key=key)
        grant = settle(load, set_limit, report, load.now)
        load.save(force_update=True)
    return grant


def settle(load: ProviderLoad, set_limit: int | None, report: Report, now: datetime) -> Grant:
    """Takes the report into `load`. What processes hold never adds up to more than the limit."""
    clock, known = now.timestamp(), {name: Share(*each) for name, each in load.shares.items()}
    known.pop(report.process, None)
    others = {name: each for name, each in known.items() if clock - each.seen_at < SILENT_SECONDS}
    _learn(load, report, sum(each.in_flight for each in others.values()), now)
    places, limits = None, [int(each) for each in (set_limit, load.learned_limit) if each]
    if limits:
        wishes = {name: each.wanted for name, each in others.items()}
        wishes[report.process] = report.wanted
        fair = divide(min(limits), wishes, turn=int(clock / TURN_SECONDS))[report.process]
        places = max(0, min(fair, min(limits) - sum(each.held for each in others.values())))
    in_flight = report.in_flight if limits else report.wanted  # Or about to be.
    own = Share(report.wanted, in_flight, max(places or 0, report.held), clock)
    load.shares = others | ({report.process: own} if own.wanted or own.held else {})
    pause = (load.resumes_at - now).total_seconds() if load.resumes_at else 0
    return Grant(places, load.episode, max(pause, 0))


def _learn(load: ProviderLoad, report: Report, elsewhere: int, now: datetime) -> None:
    overload = report.overload
    if overload and overload.episode == load.episode:
        # A moment when everything is refused should not undo all that is known.
        taken = max(overload.in_flight - overload.refused_since, overload.in_flight / 8)
        too_many = min(taken + elsewhere, load.learned_limit or float("inf"))
        load.learned_limit = max(1, too_many * KEPT_ON_BACKING_OFF)
        load.resumes_at = now + timedelta(seconds=min(overload.retry_after, LONGEST_PAUSE))
        load.episode += 1
    elif load.learned_limit and load.resumes_at:
        calm = max((now - load.resumes_at).total_seconds(), 0)
        step = min(FIRST_STEP * (1 + calm / QUICKENING_SECONDS) ** 2, 1)
        load.learned_limit += step * report.answers
        if calm > FORGOTTEN_SECONDS:
            load.learned_limit = load.resumes_at = None


def divide(limit: int, wishes: Mapping[str, int], turn: int) -> dict[str, int]:
    """Small wishes are met in full, and the rest get the same. What is over is shared out too."""
    given = dict.fromkeys(wishes, 0)
    names = sorted(name for name in wishes if wishes[name])
    while names and (left := limit - sum(given.values())):
        short = [name for name in names if given[name] < wishes[name]]
        takers = short or names
        for place, name in enumerate(takers):
            more = left // len(takers) or int((place + turn) % len(takers) < left)
            given[name] += min(more, wishes[name] - given[name]) if short else more
    return given
