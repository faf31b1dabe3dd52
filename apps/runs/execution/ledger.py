"""A worker's side of the database: its lease, the attempts it claims, the results it writes."""

import json
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any, Self
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F, Sum
from django.db.models.functions import Now
from django.utils import timezone

from apps.agents.providers import providers_of
from apps.agents.recorded import RecordedAnswers
from apps.core.bulk import copy_rows, update_rows
from apps.datasets.models import Revision
from apps.engine.agents.answers import Answerer
from apps.grading.definitions import Definition
from apps.grading.services import revision_ids
from apps.runs import services
from apps.runs.answerers import answerer_for
from apps.runs.criteria import criteria_for
from apps.runs.execution.jobs import Job, Task
from apps.runs.models import Attempt, Grade, Lease, Run, Status
from apps.traces.models import Source
from apps.traces.store import store_own_spans, store_spans

LEASE_TIME = timedelta(seconds=10)
RESUMED = ("answer", "seconds", "session_id", "trace_id", "cost", "judge_cost", "unpriced_calls")
WRITTEN = ("id", *RESUMED, "tool_calls", "output_files", "outcome", "score", "error", "is_outage")
GRADE = ("attempt", "grading_pass", "criterion", "score", "passed", "reason", "session_id")
ATTEMPTS, LEASES = Attempt._meta.db_table, Lease._meta.db_table
FREE = f"""run_id = %(run)s AND outcome = 'not_run' AND (lease_id IS NULL OR lease_id NOT IN (
    SELECT id FROM {LEASES} WHERE run_id = %(run)s AND id <> %(lease)s))"""


class Ledger:
    def __init__(self, run: Run, lease: Lease) -> None:
        self.run, self.lease = run, lease
        self.organization = run.workspace.organization
        self.providers = providers_of(self.organization)
        self.payer = run.payer  # Read now, since the event loop may not query.
        self._shared_criteria = dict(run.versions.values_list("dataset_id", "criteria"))
        self._criteria: dict[tuple[UUID, str], list[tuple[int, Definition]]] = {}
        self._batches = 0

    def answerers(self) -> list[Answerer | RecordedAnswers]:
        return [
            answerer_for(self.run.workspace_id, each, self.providers) for each in self.run.specs
        ]

    @classmethod
    @transaction.atomic
    def open(cls, run_id: UUID) -> Self | None:
        """Takes what is left of the run's concurrency, if there is any and work to use it on."""
        run = Run.objects.get(id=run_id)
        services.end_if_over(run=run)
        taken = run.leases.aggregate(slots=Sum("slots"))["slots"] or 0
        slots = min(run.concurrency - taken, settings.WORKER_CONCURRENCY)
        if run.is_ending or slots <= 0 or not _has_free_attempts(run):
            return None
        if run.status == Status.PENDING:
            run.status, run.started_at = Status.RUNNING, timezone.now()
            run.save(update_fields=["status", "started_at"])
        return cls(run, run.leases.create(slots=slots, expires_at=Now() + LEASE_TIME))

    def write(self, jobs: Sequence[Job]) -> bool:
        """Renews the lease and stores results under it. False means that the worker must stop.

        Safe to call again with the same jobs after an error, even if the commit went through.
        """
        # An endpoint writes to these traces too, so they need locks, in a short transaction.
        shared = (job.agent_calls for job in jobs if job.agent_calls and job.spec.endpoint)
        store_spans(
            self.run.workspace_id, [s for each in shared for s in each.spans], source=Source.RUN
        )
        with transaction.atomic():
            lease = Lease.objects.filter(id=self.lease.id)
            renewal = {"expires_at": Now() + LEASE_TIME, "batches_written": self._batches + 1}
            if lease.filter(batches_written=self._batches).update(**renewal):
                self._write_calls(jobs)
                self._write_results(jobs)
            elif not lease.update(**renewal):
                self._write_calls(jobs)  # Another worker redoes these, but they were paid for.
                return False
            run = Run.objects.filter(id=self.run.id)
            may_go_on = run.filter(stop_reason="", error="").exists()
        self._batches += 1
        return may_go_on

    def _write_calls(self, jobs: Sequence[Job]) -> None:
        own = (job.agent_calls for job in jobs if job.agent_calls and not job.spec.endpoint)
        agent = [span for record in own for span in record.spans]
        judges = [span for job in jobs for record in job.judge_calls for span in record.spans]
        store_own_spans(self.run.workspace_id, agent, source=Source.RUN)
        store_own_spans(self.run.workspace_id, judges, source=Source.JUDGE)

    def _write_results(self, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        update_rows(Attempt, WRITTEN, [[getattr(job, name) for name in WRITTEN] for job in jobs])
        grades = [
            (
                job.id,
                self.run.grading_pass,
                criterion,
                each.score,
                each.passed,
                each.reason,
                session,
            )
            for job in jobs
            for criterion, each, session in job.grades
        ]
        copy_rows(Grade, GRADE, grades)
        Run.objects.filter(id=self.run.id).update(
            answered=F("answered") + sum(job.newly_answered for job in jobs),
            done=F("done") + sum(job.is_done for job in jobs),
        )

    def claim(self, count: int, held: Collection[int]) -> list[Job]:
        """The next attempts in the run's order, beyond those already `held`."""
        with connection.cursor() as cursor:
            cursor.execute(
                f"""WITH claimed AS (
                        UPDATE {ATTEMPTS} SET lease_id = %(lease)s WHERE id = ANY(ARRAY(
                            SELECT id FROM {ATTEMPTS} WHERE {FREE} AND id <> ALL(%(held)s::bigint[])
                              AND EXISTS (SELECT FROM {LEASES} WHERE id = %(lease)s)
                              AND EXISTS (SELECT FROM {Run._meta.db_table}
                                  WHERE id = %(run)s AND stop_reason = '' AND error = '')
                            ORDER BY id LIMIT %(count)s FOR NO KEY UPDATE SKIP LOCKED))
                        RETURNING *)
                    SELECT claimed.id, cell_number, dataset_id, criteria::text,
                        jsonb_build_array(tool_calls, output_files, {", ".join(Task._fields)}),
                        {", ".join(RESUMED)}
                    FROM claimed JOIN {Revision._meta.db_table} task ON task.id = revision_id
                    ORDER BY claimed.id""",
                {"run": self.run.id, "lease": self.lease.id, "count": count, "held": list(held)},
            )
            return [self._job(*row) for row in cursor.fetchall()]

    def _job(self, id: int, cell: int, dataset: UUID, own: str, packed: str, *rest: Any) -> Job:
        tool_calls, output_files, *task = json.loads(packed)
        spec, criteria = self.run.specs[cell // self.run.repeats], self._criteria_of(dataset, own)
        return Job(id, cell, spec, Task(*task), criteria, tool_calls, output_files, *rest)

    def _criteria_of(self, dataset_id: UUID, own: str) -> list[tuple[int, Definition]]:
        if (dataset_id, own) not in self._criteria:
            if len(self._criteria) > 1000:
                self._criteria.clear()
            shared = [*self._shared_criteria[dataset_id], *self.run.criteria]
            criteria = criteria_for(shared, json.loads(own), self.run.judge_model)
            by_digest = {criterion.digest(): criterion for criterion in criteria}
            ids = revision_ids(organization_id=self.organization.id, by_digest=by_digest)
            self._criteria[dataset_id, own] = [(ids[key], each) for key, each in by_digest.items()]
        return self._criteria[dataset_id, own]

    def mark_evaluating(self) -> bool:
        """Says that only judges are left, once no attempt anywhere still waits for an answer."""
        if self.run.attempts.filter(outcome="not_run", answer=None).exists():
            return False
        Run.objects.filter(id=self.run.id, status=Status.RUNNING).update(status=Status.EVALUATING)
        return True

    def close(self, error: str) -> None:
        if error:
            services.fail_run(run=self.run, error=error)
        Lease.objects.filter(id=self.lease.id).delete()
        services.end_if_over(run=self.run)


def _has_free_attempts(run: Run) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT FROM {ATTEMPTS} WHERE {FREE} LIMIT 1", {"run": run.id, "lease": 0})
        return bool(cursor.rowcount)
