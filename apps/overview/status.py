"""How the deployment is doing, for its administrator's page and for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from celery import current_app
from django.db import connection
from django.db.models import QuerySet
from prometheus_client.core import GaugeMetricFamily, Metric

from apps.core import disk
from apps.core.jobs import live_workers
from apps.core.models import Operation, Worker
from apps.monitors.models import Alert, Result
from apps.runs.models import Run
from apps.traces.models import Rollup, Unfinished
from apps.traces.rollups import UNMERGED
from apps.workflows.models import Unfiled


class Backlog(NamedTuple):
    key: str
    name: str
    size: int


def _backlogs() -> list[Backlog]:
    runs = Run.objects.filter(finished_at=None)
    attempts = sum(run.attempts_left for run in runs.defer("summary"))
    waiting: dict[tuple[str, str], QuerySet[Any]] = {
        ("operations", "Imports and other long work"): Operation.objects.filter(status="RUNNING"),
        ("turns", "Requests that may get more spans"): Unfinished.objects.all(),
        ("grades", "Requests for monitors to grade"): Result.objects.filter(
            state=Result.State.WAITING, monitor__archived_at=None
        ),
        ("filing", "Requests to file into workflows"): Unfiled.objects.all(),
        ("alerts", "Alerts to deliver"): Alert.objects.exclude(undelivered=[]),
        ("rollups", "Chart rows to merge"): Rollup.objects.filter(minutes=UNMERGED),
    }
    counted = [Backlog(*names, rows.count()) for names, rows in waiting.items()]
    return [Backlog("attempts", "Attempts of runs under way", attempts), *counted]


def _queue_depth() -> int | None:
    """None if the broker does not answer."""
    try:
        with current_app.connection_for_read() as broker:
            broker.ensure_connection(max_retries=0)
            name = current_app.conf.task_default_queue
            found = broker.default_channel.queue_declare(name, durable=True, auto_delete=False)
            return int(found.message_count)
    except Exception:  # Each kind of broker has errors of its own.
        return None


def _database_bytes() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return int(cursor.fetchone()[0])


@dataclass(eq=False)
class Status:
    workers: list[Worker] = field(default_factory=lambda: list(live_workers().order_by("host")))
    queue_depth: int | None = field(default_factory=_queue_depth)
    backlogs: list[Backlog] = field(default_factory=_backlogs)
    database_bytes: int = field(default_factory=_database_bytes)
    free_bytes: int | None = field(default_factory=disk.free_bytes)

    @property
    def is_disk_full(self) -> bool:
        return (room := disk.room()) is not None and room <= 0

    def collect(self) -> Iterator[Metric]:
        gauges = {
            ("workers", "Workers that are alive"): len(self.workers),
            ("queue_depth", "Messages that no worker has taken"): self.queue_depth,
            ("database_bytes", "The size of the database"): self.database_bytes,
            ("disk_free_bytes", "Free space beside the private database"): self.free_bytes,
        }
        for (name, meaning), value in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"evals_{name}", meaning, value)
        backlog = GaugeMetricFamily("evals_backlog", "Work that is waiting", labels=["kind"])
        for each in self.backlogs:
            backlog.add_metric([each.key], each.size)
        yield backlog
