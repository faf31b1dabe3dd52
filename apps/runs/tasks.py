from uuid import UUID

from celery import shared_task

from apps.core.jobs import ticker
from apps.engine.background import Background
from apps.runs import costs, summary
from apps.runs.execution.worker import work_on
from apps.runs.models import Run

_runs = Background(work_on)
_known: set[UUID] = set()
ticker.every(1)(summary.renew_live_summaries)
ticker.every(5)(costs.count_late_spans)


@shared_task(name="runs.execute")
def execute(run_id: str) -> None:
    _runs.take_up(UUID(run_id))


@ticker.every(2)
def take_up_active_runs() -> None:
    """Finds runs whose message was lost, whose worker died, or that have room for another."""
    for run_id in _active_runs():
        _runs.take_up(run_id)


@ticker.every(0.25)
def join_new_runs() -> None:
    """A message reaches only one worker, and a run may have room for them all."""
    active = _active_runs()
    for run_id in active - _known:
        _runs.take_up(run_id)
    _known.clear()
    _known.update(active)


def _active_runs() -> set[UUID]:
    return set(Run.objects.filter(finished_at=None).values_list("id", flat=True))
