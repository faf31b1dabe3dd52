"""Queued and periodic work. PostgreSQL holds all state, so a message only saves waiting."""

import logging
import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

from celery import current_app
from django.conf import settings
from django.db import DatabaseError, close_old_connections, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from apps.core.models import Worker

logger = logging.getLogger(__name__)

Job = Callable[[], None]
Arguments = tuple[object, ...]
MOST_WAITING = 1000
SILENT_WORKER = timedelta(seconds=15)
WORKER_ID = uuid4()


def enqueue(task: str, *arguments: object) -> None:
    """Hands the task on after the commit, and never waits. If it is lost, a tick finds the work."""
    # A worker does what its own ticks find, so that work goes on without the broker.
    lane = _own_work if ticker.is_started else _outbox
    transaction.on_commit(lambda: lane.put(task, arguments))


class Lane:
    """Threads that take tasks in turn. What waits is dropped when the process ends."""

    def __init__(self, handle: Callable[[str, Arguments], None], threads: int) -> None:
        self.handle, self.unstarted = handle, threading.Semaphore(threads)
        self.waiting: queue.Queue[tuple[str, Arguments]] = queue.Queue(MOST_WAITING)

    def put(self, task: str, arguments: Arguments) -> None:
        with suppress(queue.Full):
            self.waiting.put_nowait((task, arguments))
        if self.unstarted.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self.handle(*self.waiting.get())


def _send(task: str, arguments: Arguments) -> None:
    try:
        current_app.send_task(task, arguments, retry=False, ignore_result=True)
    except Exception as error:  # Each kind of broker has errors of its own.
        logger.warning("The broker did not take %s, so a tick will find it: %s", task, error)


def _perform(task: str, arguments: Arguments) -> None:
    _try(task, lambda: current_app.tasks[task](*arguments))


def _try(name: str, job: Job) -> None:
    try:
        job()
    except DatabaseError as error:
        logger.warning("%s could not use the database: %s", name, error)
    except Exception:
        logger.exception("%s failed", name)
    with suppress(DatabaseError):
        close_old_connections()


_outbox, _own_work = Lane(_send, threads=1), Lane(_perform, threads=4)


class Ticker:
    """Runs periodic jobs in every worker, so each must be harmless to run twice at once."""

    def __init__(self) -> None:
        self.jobs: list[tuple[Job, float]] = []
        self.is_started, self.stopped = False, threading.Event()

    def every(self, seconds: float) -> Callable[[Job], Job]:
        def register(job: Job) -> Job:
            self.jobs.append((job, seconds))
            return job

        return register

    def start(self) -> None:
        self.is_started = True
        # A thread each, so that a slow job never delays another.
        for job, seconds in self.jobs:
            threading.Thread(target=self._repeat, args=(job, seconds), daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()

    def _repeat(self, job: Job, seconds: float) -> None:
        while not self.stopped.is_set():
            _try(job.__name__, job)
            self.stopped.wait(seconds)


ticker = Ticker()


def record_heartbeat() -> None:
    if not Worker.objects.filter(id=WORKER_ID).update(seen_at=Now()):
        Worker.objects.filter(seen_at__lt=Now() - SILENT_WORKER).delete()
        Worker.objects.create(id=WORKER_ID, host=socket.gethostname(), seen_at=Now())


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(seen_at__gte=Now() - SILENT_WORKER)


def forget_local_workers() -> None:
    """Called at start-up, so that a killed worker's last heartbeat does not pass for health."""
    if not settings.RUNS_APART:  # Or the others on this machine may well be alive.
        Worker.objects.filter(host=socket.gethostname()).delete()
