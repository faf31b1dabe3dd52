"""Works on a run: many attempts in flight on the event loop, their results written in batches."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from django.core.exceptions import ValidationError

from apps.core.jobs import ticker
from apps.engine.calls import Patience
from apps.engine.database import in_database
from apps.engine.failures import CallError
from apps.engine.limits.gate import caller
from apps.engine.spending.teller import CapReachedError, teller
from apps.grading.grader import Grader
from apps.runs.execution.exported_spans import SpanWait
from apps.runs.execution.floor import floor
from apps.runs.execution.jobs import Job, advance
from apps.runs.execution.ledger import Ledger, Order
from apps.runs.models import ALONE_FROM, BLAMED_FROM, SUSPECT_FROM, Outcome

logger = logging.getLogger(__name__)

WRITE_EVERY = 0.2
MOST_WAITING = 2000
# On Stop, calls already paid for get this long to come back.
GRACE_SECONDS = 2
# A model is given up on after this many errors in a row, unless it answered a short while ago.
ERRORS_IN_A_ROW = 20
SILENCE_SECONDS = 300


async def work_on(run_id: UUID) -> None:
    """Returns when the run has nothing left for this worker."""
    caller.set(run_id)
    if ledger := await in_database(lambda: Ledger.open(run_id)):
        await RunWorker(ledger).work()


class RunWorker:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.run, self.slots = ledger, ledger.run, ledger.lease.slots
        self.grader = Grader(ledger.providers, self.run.judge_model, Patience(self.run.timeout))
        self.held: set[int] = set()
        self.waiting: deque[Job] = deque()
        self.in_flight: set[asyncio.Task[None]] = set()
        self.unwritten: list[Job] = []
        self.span_wait = SpanWait(self.run.workspace_id)
        self.needs_work = asyncio.Event()
        self.order = Order.GO_ON
        self.exhausted = self.evaluating = self.has_suspects = False
        self.error = self.cap_reached = ""
        self.errors_in_a_row: Counter[int] = Counter()
        self.answered_at: dict[int, float] = {}

    async def work(self) -> None:
        try:
            self.answerers = await in_database(self.ledger.answerers)
            await self._exchange()
            while await self._has_more():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.needs_work.wait(), WRITE_EVERY)
                await self._exchange()
            await self._wind_down()
        except ValidationError as error:
            self._halt(error.messages[0])
        except Exception as error:
            # Left alone, the run would be taken up again and pay for the same calls forever.
            logger.exception("Run %s failed", self.run.id)
            self._halt(f"The worker could not go on ({type(error).__name__}). Its log says why.")
            for task in self.in_flight:
                task.cancel()
        await in_database(lambda: self.ledger.close(self.error, self.cap_reached))

    async def _has_more(self) -> bool:
        if self.order is not Order.GO_ON:
            return self.order is Order.FINISH_CALLS and bool(self.in_flight)
        if not self.held:
            claimed = await in_database(self.ledger.claim_suspects)
            self.has_suspects = any(job.crashes >= SUSPECT_FROM for job in claimed)
            self._take(claimed)
        return bool(self.held)

    async def _exchange(self) -> None:
        """Writes what is finished, and claims enough to keep every slot busy until next time."""
        self.needs_work.clear()
        jobs, self.unwritten = self.unwritten, []
        # A run that may be decided at any moment does not work far ahead of its results.
        ahead = 0 if self.run.stop_when_decided else self.slots + 2 * len(jobs)
        ahead = self.ledger.fair_lead(min(MOST_WAITING, ahead))
        wanted = ahead + self.slots - len(self.in_flight) - len(self.waiting)
        # Claiming first keeps the slots busy during the write. A stopped run yields nothing.
        if wanted > 0 and self.order is Order.GO_ON and not self.has_suspects:
            held = list(self.held)
            claimed = await in_database(lambda: self.ledger.claim(wanted, held))
            self.exhausted = len(claimed) < wanted
            self._take(claimed)

        order = await in_database(lambda: self.ledger.write(jobs))
        self.order = max(self.order, Order.HALT if ticker.stopped.is_set() else order)
        for job in jobs:
            job.forget_written()
            if job.is_done:
                self.held.remove(job.id)
            else:
                self._queue(job, self.waiting.appendleft)
        if self.span_wait.is_due:
            self.waiting.extendleft(await in_database(self.span_wait.collect))
        self._fill_slots()
        if self.exhausted and not self.evaluating and any(not job.is_done for job in jobs):
            self.evaluating = await in_database(self.ledger.mark_evaluating)

    def _take(self, claimed: list[Job]) -> None:
        self.held.update(job.id for job in claimed)
        for job in claimed:
            self._queue(job, self.waiting.append)
        self._fill_slots()

    def _queue(self, job: Job, put: Callable[[Job], None]) -> None:
        (self.span_wait.add if job.awaits_spans else put)(job)

    async def _wind_down(self) -> None:
        if self.in_flight:
            _, late = await asyncio.wait(self.in_flight, timeout=GRACE_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        if self.unwritten:
            await self._exchange()
        if self.run.payer.budgets:
            await teller.written()

    def _fill_slots(self) -> None:
        while self.waiting and len(self.in_flight) < self.slots and self.order is Order.GO_ON:
            task = asyncio.create_task(self._advance(self.waiting.popleft()))
            self.in_flight.add(task)
            task.add_done_callback(self._slot_freed)

    def _slot_freed(self, task: asyncio.Task[None]) -> None:
        self.in_flight.remove(task)
        self._fill_slots()
        if not self.waiting and not (self.exhausted and self.in_flight):
            self.needs_work.set()

    async def _advance(self, job: Job) -> None:
        try:
            if job.crashes >= BLAMED_FROM:
                return job.blame()
            is_suspect = job.crashes >= ALONE_FROM
            async with floor.alone() if is_suspect else floor.shared():
                if is_suspect:
                    await in_database(lambda: self.ledger.note_lone_try(job))
                await advance(job, self.run, self.answerers, self.grader)
            self._watch_for_silence(job)
        except CapReachedError as error:
            self.order, self.cap_reached = max(self.order, Order.FINISH_CALLS), error.message
        except (CallError, ValidationError) as error:
            self._halt(str(error.message))
        except Exception as error:
            logger.exception("Attempt %s failed", job.id)
            self._halt(f"An attempt broke the worker ({type(error).__name__}). Its log says why.")
        finally:
            self.unwritten.append(job)
        return None

    def _watch_for_silence(self, job: Job) -> None:
        value, now = job.cell_number // self.run.repeats, time.monotonic()
        # An agent that runs out of steps is weak, not silent.
        if job.newly_answered or (job.agent_calls and job.agent_calls.has_replies):
            self.errors_in_a_row[value], self.answered_at[value] = 0, now
        # What is retried may all fail again, however well the model does on the rest.
        elif job.outcome == Outcome.AGENT_ERROR and not (job.spec.recorded or job.was_tried):
            self.errors_in_a_row[value] += 1
            silent = (
                value not in self.answered_at or now - self.answered_at[value] > SILENCE_SECONDS
            )
            # Refusals come back sooner than answers, so the first few prove nothing.
            if silent and self.errors_in_a_row[value] >= max(ERRORS_IN_A_ROW, self.slots):
                self._halt(f"{self.errors_in_a_row[value]} attempts in a row failed. {job.error}")

    def _halt(self, error: str) -> None:
        self.order, self.error = Order.HALT, self.error or error
        self.needs_work.set()
