"""Grades a monitor's waiting requests, many at once on the event loop."""

import asyncio
import logging
from functools import partial
from uuid import UUID

from django.core.exceptions import ValidationError

from apps.core.jobs import ticker
from apps.engine.database import in_database
from apps.engine.failures import CallError
from apps.engine.spending.teller import CapReachedError
from apps.monitors.grading import Request
from apps.monitors.ledger import Batch, Ended, Ledger

logger = logging.getLogger(__name__)

AT_ONCE = 64
WRITE_EVERY = 0.2


async def work_on(monitor_id: UUID) -> None:
    """Returns when nothing is left for this worker."""
    await MonitorWorker(Ledger(monitor_id)).work()


class MonitorWorker:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.problem = ledger, ""
        self.flying: dict[int, asyncio.Task[Ended]] = {}

    async def work(self) -> None:
        await self._claim()
        while self.flying:
            await asyncio.wait(self.flying.values(), timeout=WRITE_EVERY)
            if ended := [task.result() for task in self.flying.values() if task.done()]:
                await in_database(partial(self.ledger.write, ended))
                for each in ended:
                    del self.flying[each.request.turn.id]
            await in_database(partial(self.ledger.renew, list(self.flying)))
            await self._claim()
        if self.problem:
            await in_database(partial(self.ledger.put_off, self.problem))

    async def _claim(self) -> None:
        room = AT_ONCE - len(self.flying)
        if self.problem or not room or ticker.stopped.is_set():
            return
        try:
            batch = await in_database(partial(self.ledger.claim, room, list(self.flying)))
        except ValidationError as error:
            self.problem, batch = error.messages[0], None
        if batch is None:
            return
        for request in batch.requests:
            self.flying[request.turn.id] = asyncio.create_task(self._grade(request, batch))

    async def _grade(self, request: Request, batch: Batch) -> Ended:
        try:
            if not request.verdicts:
                await request.grade(batch.grader, batch.payer)
        except CapReachedError:
            return Ended(request, batch.revision, is_skipped=True)
        except (CallError, ValidationError) as error:
            self.problem = str(error.message)
            return Ended(request, batch.revision, is_put_back=True)
        except Exception as error:
            logger.exception("Turn %s could not be graded", request.turn.id)
            request.give_up(f"Grading broke ({type(error).__name__}). The worker's log says why.")
        return Ended(request, batch.revision)
