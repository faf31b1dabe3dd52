"""Queued and periodic work. PostgreSQL holds all state, so a message only saves waiting."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

from celery import current_app
from django.db import DatabaseError, close_old_connections, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from apps.core.models import Worker

logger = logging.getLogger(__name__)

Job = Callable[[], None]
SILENT_WORKER = timedelta(seconds=15)
WORKER_ID = uuid4()


def enqueue(task: str, *arguments: object) -> None:
    """Sends the message after the commit. If the broker is down, the tick finds the work."""

    def send() -> None:
        current_app.send_task(task, arguments, retry=False, ignore_result=True)

    transaction.on_commit(send, robust=True)


class Ticker:
    """Runs periodic jobs in every worker, so each must be harmless to run twice at once."""

    def __init__(self) -> None:
        self.jobs: list[tuple[Job, float]] = []
        self.stopped = threading.Event()

    def every(self, seconds: float) -> Callable[[Job], Job]:
        def register(job: Job) -> Job:
            self.jobs.append((job, seconds))
            return job

        return register

    def start(self) -> None:
        # A thread each, so that a slow job never delays another.
        for job, seconds in self.jobs:
            threading.Thread(target=self._repeat, args=(job, seconds), daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()

    def _repeat(self, job: Job, seconds: float) -> None:
        while not self.stopped.is_set():
            try:
                job()
            except DatabaseError as error:
                logger.warning("%s could not use the database: %s", job.__name__, error)
            except Exception:
                logger.exception("%s failed", job.__name__)
            with suppress(DatabaseError):
                close_old_connections()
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
    Worker.objects.filter(host=socket.gethostname()).delete()
