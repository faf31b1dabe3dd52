import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any
from uuid import UUID

from celery import signals

from apps.core.jobs import ticker
from apps.engine import loop

logger = logging.getLogger(__name__)


class Background:
    """Hands long work to the event loop, once for each id, so that it holds no Celery thread."""

    def __init__(self, work_on: Callable[[UUID], Coroutine[Any, Any, None]]) -> None:
        self.work_on, self.lock = work_on, threading.RLock()
        self.working: dict[UUID, Future[None]] = {}
        signals.worker_shutdown.connect(self.let_results_be_stored)

    def take_up(self, given_id: UUID) -> None:
        def finished(work: Future[None]) -> None:
            with self.lock:
                del self.working[given_id]
            if error := work.exception():
                logger.error("Work on %s ended early", given_id, exc_info=error)

        with self.lock:
            if given_id not in self.working and not ticker.stopped.is_set():
                self.working[given_id] = loop.submit(self.work_on(given_id))
                self.working[given_id].add_done_callback(finished)

    def let_results_be_stored(self, **_: Any) -> None:
        with self.lock:
            work = list(self.working.values())
        wait(work, timeout=10)
