"""Keeps finished runs' costs in line with their traces, after a repricing or a late span."""

from datetime import datetime, timedelta

from django.db import connection, transaction
from django.utils import timezone

from apps.accounts.models import Workspace
from apps.runs.models import (
    Attempt,
    Grade,
    Run,
)
from apps.runs.services import store_summary
from apps.runs.summary import next_due
from apps.traces.models import Session

LATE_SPANS = timedelta(minutes=2)


def refresh_costs(*, workspace: Workspace, since: datetime | None = None) -> None:
    """After a repricing of the calls made since then."""
    ended = Run.objects.within(workspace).exclude(finished_at=None)
    ended = ended.filter(finished_at__gte=since) if since else ended
    for run_id in ended.values_list("id", flat=True):
        with transaction.atomic():
            if run := ended.filter(id=run_id).select_for_update(no_key=True).first():
                _copy_traced_costs(run)


def _copy_traced_costs(run: Run) -> None:
    """Brings a locked, finished run's costs in line with its traces."""
    attempts, grades, sessions = (model._meta.db_table for model in (Attempt, Grade, Session))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH traced AS (
                    SELECT attempt.id, judges.cost AS judge_cost,
                        coalesce(own.cost + earlier_cost, own.cost, earlier_cost) AS cost,
                        coalesce(own.unpriced_calls, 0) + coalesce(judges.unpriced, 0)
                            AS unpriced_calls
                    FROM {attempts} attempt
                    LEFT JOIN {sessions} own ON own.id = attempt.session_id,
                    LATERAL (SELECT sum(cost) AS cost, sum(unpriced_calls) AS unpriced,
                            count(*) AS found
                        FROM {grades} JOIN {sessions} judge ON judge.id = session_id
                        WHERE attempt_id = attempt.id) judges
                    WHERE (own.id IS NOT NULL OR attempt.session_id IS NULL AND judges.found > 0)
                      AND run_id = %s)
                UPDATE {attempts} old
                SET (cost, judge_cost, unpriced_calls) = (new.cost, new.judge_cost,
                    new.unpriced_calls)
                FROM traced new WHERE new.id = old.id
                  AND (old.cost, old.judge_cost, old.unpriced_calls)
                      IS DISTINCT FROM (new.cost, new.judge_cost, new.unpriced_calls)""",
            [run.id],
        )
        if cursor.rowcount:
            # Its baseline may have been regraded since, and a price must not change a verdict.
            store_summary(run, keeping=("comparisons", "gate"))


def count_late_spans() -> None:
    """Keeps the cost of a run that has just ended up to date with what its endpoints export."""
    due = Run.objects.filter(awaits_spans=True, finished_at__isnull=False)
    due = due.exclude(summary_expires_at__gt=timezone.now())
    for run_id in due.values_list("id", flat=True):
        with transaction.atomic():
            mine, began = due.filter(id=run_id), timezone.now()
            if run := mine.select_for_update(no_key=True, skip_locked=True).first():
                _copy_traced_costs(run)
                is_last = began - LATE_SPANS > (run.finished_at or began)
                mine.update(awaits_spans=not is_last, summary_expires_at=next_due(began))
