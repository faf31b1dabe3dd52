"""Reserves the most that a call can cost before it is made, and settles on the reply.

One transaction serves all the calls that are waiting, so a cap costs little time.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from apps.core.templatetags.formats import money
from apps.engine.database import in_database
from apps.engine.failures import CallError, Cause
from apps.engine.spending.budgets import ZERO, Balance, Tab, Wish, exchange

# Another process's calls may settle meanwhile, and this one must show that it is alive.
WAITING_SECONDS, HOLDING_SECONDS = 0.2, 3


class CapReachedError(CallError):
    def __init__(self, balance: Balance) -> None:
        message = f"{balance.name} of {money(balance.limit)} does not cover another call."
        super().__init__(Cause.SETUP, message)


@dataclass
class Cover:
    amount: Decimal
    charged: Decimal = ZERO


class Teller:
    def __init__(self) -> None:
        self.tabs: dict[str, Tab] = defaultdict(Tab)
        self.active: set[str] = set()  # The tabs that hold reservations or have changed.
        self.waiting: list[tuple[Wish, asyncio.Future[None]]] = []
        self.has_news = asyncio.Event()
        self.listeners: list[asyncio.Event] = []
        self.serving: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def cover(self, budgets: Sequence[str], amount: Decimal) -> AsyncIterator[Cover]:
        """Waits while only other calls' reservations are in the way."""
        cover, granted = Cover(amount), asyncio.get_running_loop().create_future()
        self.waiting.append((Wish(budgets, amount), granted))
        self._wake()
        try:
            await granted
            yield cover
        finally:
            if granted.done() and not granted.cancelled() and not granted.exception():
                for key in budgets:
                    self.tabs[key].reserved -= amount
                    self.tabs[key].settled += cover.charged
                self._wake()

    async def written(self) -> None:
        """Returns once the database has all that was settled before now."""
        self.listeners.append(heard := asyncio.Event())
        self._wake()
        await heard.wait()

    def _wake(self) -> None:
        self.has_news.set()
        if self.serving is None or self.serving.done():
            self.serving = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        while self.active or self.waiting or self.listeners:
            with suppress(TimeoutError):
                patience = WAITING_SECONDS if self.waiting else HOLDING_SECONDS
                await asyncio.wait_for(self.has_news.wait(), patience)
            self.has_news.clear()
            asked, self.waiting = [each for each in self.waiting if not each[1].done()], []
            listeners, self.listeners = self.listeners, []
            try:
                await self._exchange(asked)
            except Exception as error:
                for _, granted in asked:
                    if not granted.done():
                        granted.set_exception(error)
            for each in listeners:
                each.set()

    async def _exchange(self, asked: list[tuple[Wish, asyncio.Future[None]]]) -> None:
        wishes = [wish for wish, _ in asked]
        wanted = {key for wish in wishes for key in wish.budgets}
        written = {key: replace(self.tabs[key]) for key in self.active | wanted}
        self.active |= wanted
        answers, stored = await in_database(partial(exchange, written, wishes))
        for key, tab in stored.items():
            self.tabs[key].settled += tab.settled - written[key].settled
            self.tabs[key].stored = tab.settled
        blocked = []
        for (wish, granted), answer in zip(asked, answers, strict=True):
            if granted.done():
                self.has_news.set()  # It was cancelled, so what it was granted must go back.
            elif isinstance(answer, Balance):
                granted.set_exception(CapReachedError(answer))
            elif answer:
                for key in wish.budgets:
                    self.tabs[key].reserved += wish.amount
                granted.set_result(None)
            else:
                blocked.append((wish, granted))
        self.waiting[:0] = blocked
        if not self.has_news.is_set():
            self.active = {key for key in self.active if self.tabs[key].reserved}


teller = Teller()
