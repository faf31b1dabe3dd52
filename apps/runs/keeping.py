"""Keeping what is slow to work out from runs' results."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from apps.core.keeping import kept, kept_briefly
from apps.runs.models import Run

T = TypeVar("T")


def kept_for(runs: Sequence[Run], name: object, work_out: Callable[[], T]) -> T:
    """Exact for runs that have ended, and up to a minute old if one is going."""
    # Any reopening sets `resumed_at`. A repricing changes none of these, so keep no costs here.
    state = [
        f"{run.id} {run.resumed_at} {run.decided_at_attempt} {run.finished_at} {run.overruled_at}"
        for run in runs
    ]
    keep = kept if all(run.finished_at for run in runs) else kept_briefly
    return keep((name, state), work_out)
