"""Lets calls through to a provider within this process's share of its limit.

The share is renewed in the background, so a call that finds room waits for no query.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from apps.agents.providers import ProviderConfig
from apps.core.ids import new_id
from apps.core.secrets import digest
from apps.engine.database import in_database
from apps.engine.failures import GaveUpError, ThrottledError
from apps.engine.limits.sharing import SILENT_SECONDS, Grant, Overload, Report, exchange

logger = logging.getLogger(__name__)

LIMITED_SECONDS, UNLIMITED_SECONDS = 0.1, 1
# So many 429s among so many calls in a row mean too many at once. Fewer could be chance.
CROWDS = ((5, 10), (20, 100))
# With no queue behind it, a refused call comes back alone, and there is never a crowd.
REFUSALS_OF_ONE_CALL = 3

# Callers with calls waiting take turns. Each run is one, and so is all else in a workspace.
caller: ContextVar[UUID] = ContextVar("caller")


@dataclass
class Visit:
    """One call, through all its tries."""

    caller: UUID
    longest_wait: float
    began: float = field(default_factory=time.monotonic)
    refusals: int = 0


class Gate:
    def __init__(self, key: str, provider: ProviderConfig) -> None:
        self.key, self.provider, self.process = key, provider, new_id().hex
        self.grant, self.good_until = Grant(places=0), 0.0
        self.held = 0  # As the other processes see it.
        self.queues: dict[UUID, deque[tuple[Visit, asyncio.Future[None]]]] = {}
        self.in_flight = self.present = self.most_present = self.started = self.answers = 0
        self.refused: deque[int] = deque(maxlen=CROWDS[-1][0])  # Calls' numbers, as they started.
        self.overload: Overload | None = None
        self.refusal, self.answered_at = "", 0.0
        self.has_news = asyncio.Event()
        self.serving: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def passage(self, visit: Visit) -> AsyncIterator[None]:
        admitted = asyncio.get_running_loop().create_future()
        queue = self.queues.setdefault(visit.caller, deque())
        # One that was refused goes first, while the limit is low, so it is not refused again.
        (queue.appendleft if visit.refusals else queue.append)((visit, admitted))
        self.present += 1
        self.most_present = max(self.most_present, self.present)
        if self.serving is None or self.serving.done():
            self.serving = asyncio.create_task(self._serve())
        self._admit()
        try:
            await admitted
            self.started += 1
            number, episode = self.started, self.grant.episode
            try:
                yield
            except ThrottledError as error:
                visit.refusals += 1
                self.refusal = error.message
                # Calls made before the last backing off say nothing about the limit since.
                if episode == self.grant.episode:
                    self._note_refusal(number, visit, error)
                raise
            self.answers, self.answered_at = self.answers + 1, time.monotonic()
        finally:
            self.present -= 1
            if admitted.done() and not admitted.cancelled() and not admitted.exception():
                self.in_flight -= 1
                self._admit()

    def _note_refusal(self, number: int, visit: Visit, error: ThrottledError) -> None:
        if self.overload:
            self.overload = self.overload._replace(refused_since=self.overload.refused_since + 1)
            return
        self.refused.append(number)
        is_crowded = any(
            sum(abs(number - other) < among for other in self.refused) >= many
            for many, among in CROWDS
        )
        if is_crowded or (visit.refusals >= REFUSALS_OF_ONE_CALL and not self.queues):
            self.overload = Overload(self.grant.episode, self.in_flight, error.retry_after or 0)
            self.has_news.set()

    def _room(self) -> float:
        if self.overload or self.grant.pause:
            return 0
        if self.grant.places is None:
            return math.inf
        return self.grant.places if time.monotonic() < self.good_until else 0

    def _admit(self) -> None:
        while self.queues and self.in_flight < self._room():
            queue = self.queues.pop(first := next(iter(self.queues)))
            _, admitted = queue.popleft()
            if queue:
                self.queues[first] = queue
            if not admitted.done():
                self.in_flight += 1
                admitted.set_result(None)

    async def _serve(self) -> None:
        while self.most_present or self.held:
            try:
                await self._exchange()
            except Exception as error:
                logger.exception("The limit of provider %s could not be read", self.provider.name)
                self.grant, self.most_present, self.held = Grant(places=0), self.present, 0
                for _, admitted in self._waiting():
                    admitted.set_exception(error)
            self._admit()
            if self.grant.pause:
                self._give_up_on_silence()
            with suppress(TimeoutError):
                is_limited = self.grant.places is not None
                patience = LIMITED_SECONDS if is_limited else UNLIMITED_SECONDS
                await asyncio.wait_for(self.has_news.wait(), patience)
            if self.grant.places is None and not (self.present or self.overload):
                break  # With no limit there is no share to give back.
        self.grant, self.overload, self.most_present, self.held = Grant(places=0), None, 0, 0
        self.queues.clear()
        self.refused.clear()

    async def _exchange(self) -> None:
        # The rest of a burst's refusals show how many calls the provider did take.
        heard = None
        while self.overload != heard:
            heard = self.overload
            await asyncio.sleep(LIMITED_SECONDS)
        self.has_news.clear()
        if not self.most_present:
            self.grant = self.grant._replace(places=0)
        held = max(self.in_flight, self.grant.places or 0)
        report = Report(
            self.process, self.most_present, self.in_flight, held, self.answers, self.overload
        )
        self.most_present, self.answers, asked_at = self.present, 0, time.monotonic()
        grant = await in_database(partial(exchange, self.key, self.provider, report))
        if report.overload or grant.episode != self.grant.episode:
            self.overload = None
            self.refused.clear()
        self.held = max(held, grant.places or 0)
        # It stops using its share before the others may take it for dead.
        self.grant, self.good_until = grant, asked_at + SILENT_SECONDS - 1

    def _waiting(self) -> list[tuple[Visit, asyncio.Future[None]]]:
        return [each for queue in self.queues.values() for each in queue if not each[1].done()]

    def _give_up_on_silence(self) -> None:
        """Few calls get a try between pauses, so the rest would never use theirs up."""
        now, said = time.monotonic(), self.refusal or f"{self.provider.name} answers 429."
        for visit, admitted in self._waiting():
            if now - max(visit.began, self.answered_at) > visit.longest_wait:
                reason = f"gave up after {visit.longest_wait:g} s with no call answered"
                admitted.set_exception(GaveUpError(said, reason))


_gates: dict[str, Gate] = {}


def gate_of(provider: ProviderConfig) -> Gate:
    """One from the environment is the same account for every organization that uses it."""
    key = str(provider.stored_id or digest(f"{provider.name} {provider.base_url}"))
    if key not in _gates:
        _gates[key] = Gate(key, provider)
    return _gates[key]
