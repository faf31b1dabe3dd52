"""Long work that someone waits on. It shows progress, can be stopped, and outlives a crash."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import InterfaceError, OperationalError, connection
from django.db.models import QuerySet
from django.utils import timezone

from apps.core.disk import FULL, is_full
from apps.core.jobs import enqueue, ticker
from apps.core.locks import alone
from apps.core.models import Operation, Upload
from apps.core.uploads import delete_uploads

logger = logging.getLogger(__name__)


class Progress(NamedTuple):
    done: int
    total: int
    summary: str = ""
    path: str = ""  # The page that shows the result.
    result: Mapping[str, Any] = {}


Handler = Callable[[Operation], Iterator[Progress]]
_handlers: dict[str, Handler] = {}


def operation(kind: str) -> Callable[[Handler], Handler]:
    """After a crash a handler starts again from the top, so it must be safe to repeat."""

    def register(handler: Handler) -> Handler:
        _handlers[kind] = handler
        return handler

    return register


def start_operation(
    kind: str, title: str, *, workspace_id: UUID, user_id: UUID | None, **arguments: Any
) -> Operation:
    started = Operation.objects.create(
        kind=kind, title=title, workspace_id=workspace_id, user_id=user_id, arguments=arguments
    )
    enqueue("core.perform", str(started.id))
    return started


def stop_operation(stopped: Operation) -> None:
    _finish(stopped.id, Operation.Status.STOPPED)


class StoppedError(Exception):
    pass


def report(work: Operation, progress: Progress) -> None:
    """For a handler inside a transaction, whose own writes nobody sees. Raises if it must stop."""

    def write() -> int:
        try:
            return _running(work.id).update(**progress._asdict())
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as other_connection:
        if not other_connection.submit(write).result() or ticker.stopped.is_set():
            raise StoppedError


def complete(work: Operation, progress: Progress) -> None:
    """Ends it as part of the handler's own transaction."""
    if not _running(work.id).select_for_update().first():
        raise StoppedError
    _finish(work.id, Operation.Status.COMPLETED, **progress._asdict())


def _running(operation_id: UUID) -> QuerySet[Operation]:
    return Operation.objects.filter(id=operation_id, status=Operation.Status.RUNNING)


def perform(operation_id: UUID) -> None:
    with alone(operation_id) as is_alone:
        running = _running(operation_id)
        if not is_alone or not (claimed := running.first()):
            return
        try:
            running.update(started_at=timezone.now())
            for progress in _handlers[claimed.kind](claimed):
                if not running.update(**progress._asdict()) or ticker.stopped.is_set():
                    return
        except StoppedError:
            return
        except (OperationalError, InterfaceError):
            raise  # The tick tries again.
        except ValidationError as error:
            _finish(operation_id, Operation.Status.FAILED, summary="\n".join(error.messages))
        except Exception as error:
            logger.exception("Operation %s failed", operation_id)
            summary = FULL if is_full(error) else "The worker could not go on. Its log says why."
            _finish(operation_id, Operation.Status.FAILED, summary=summary)
        else:
            _finish(operation_id, Operation.Status.COMPLETED)


def _finish(operation_id: UUID, status: str, **changes: Any) -> None:
    # The arguments may name someone who has just been erased, and a file holds unmasked text.
    running = _running(operation_id)
    upload_ids = [each.arguments.get("upload_id") for each in running]
    running.update(status=status, finished_at=timezone.now(), arguments={}, **changes)
    delete_uploads(Upload.objects.filter(id__in=upload_ids))


def requeue_operations() -> None:
    running = Operation.objects.filter(status=Operation.Status.RUNNING)
    for operation_id in running.values_list("id", flat=True):
        with alone(operation_id) as is_idle:
            pass
        if is_idle:
            enqueue("core.perform", str(operation_id))
