import logging
import threading
from concurrent.futures import Future, wait
from typing import Any
from uuid import UUID

from celery import shared_task, signals

from apps.core.jobs import ticker
from apps.engine import loop
from apps.runs import services
from apps.runs.execution.worker import work_on
from apps.runs.models import Run

logger = logging.getLogger(__name__)

_lock = threading.RLock()
_working: dict[UUID, Future[None]] = {}


@shared_task(name="runs.execute")
def execute(run_id: str) -> None:
    take_up(UUID(run_id))


@ticker.every(2)
def take_up_active_runs() -> None:
    """Finds runs whose message was lost, whose worker died, or that have room for another."""
    for run_id in Run.objects.filter(finished_at=None).values_list("id", flat=True):
        take_up(run_id)


ticker.every(5)(services.count_late_spans)


def take_up(run_id: UUID) -> None:
    """Hands the run to the event loop, so that however long it is, it holds no Celery thread."""

    def finished(work: Future[None]) -> None:
        with _lock:
            del _working[run_id]
        if error := work.exception():
            logger.error("Work on run %s ended early", run_id, exc_info=error)

    with _lock:
        if run_id not in _working and not ticker.stopped.is_set():
            _working[run_id] = loop.submit(work_on(run_id))
            _working[run_id].add_done_callback(finished)


@signals.worker_shutdown.connect
def let_runs_store_their_results(**_: Any) -> None:
    with _lock:
        work = list(_working.values())
    wait(work, timeout=10)
