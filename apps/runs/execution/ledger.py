"""A worker's side of the database: its lease, the attempts it claims, the results it writes."""

import json
import math
import time
from collections.abc import Collection, Sequence
from enum import IntEnum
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
from apps.core.jobs import live_workers
from apps.datasets.models import Revision
from apps.engine.agents.answers import Answerer
from apps.grading.definitions import Definition
from apps.grading.services import revision_ids
from apps.grading.verdicts import Verdict
from apps.runs import services
from apps.runs.answerers import answerer_for
from apps.runs.criteria import LATEST_CRITERIA, criteria_for
from apps.runs.evidence import Task
from apps.runs.execution.deciding import Decider
from apps.runs.execution.jobs import Job
from apps.runs.models import (
    ALONE_FROM,
    BLAMED_FROM,
    SUSPECT_FROM,
    Attempt,
    Grade,
    Lease,
    Run,
    Status,
    StopReason,
)
from apps.runs.services import LEASE_TIME
from apps.traces.models import Source
from apps.traces.store import store_own_spans, store_spans

SUSPECTS_AT_ONCE = 16
INNOCENT = range(SUSPECT_FROM)
PAYER_KEPT_SECONDS = 2
RESUMED = (
    *("answer", "seconds", "session_id", "trace_id"),
    *("cost", "earlier_cost", "judge_cost", "unpriced_calls"),
)
WRITTEN = ("id", *RESUMED, "tool_calls", "output_files", "outcome", "score", "error", "is_outage")
GRADE = ("attempt", "grading_pass", "criterion", "score", "passed", "reason", "session_id")
ATTEMPTS, LEASES, TASKS = (each._meta.db_table for each in (Attempt, Lease, Revision))
FREE = f"""run_id = %(run)s AND outcome = 'not_run' AND NOT is_parked AND (lease_id IS NULL
    OR lease_id NOT IN (SELECT id FROM {LEASES} WHERE run_id = %(run)s AND id <> %(lease)s))"""
VERDICTS = f"""CASE WHEN answer IS NOT NULL THEN (
    SELECT jsonb_agg(jsonb_build_array(criterion_id, score, passed)) FROM {Grade._meta.db_table}
    WHERE attempt_id = claimed.id AND grading_pass = %(pass)s) END"""


class Order(IntEnum):
    """What a worker must do next. The highest wins."""

    GO_ON = 0
    FINISH_CALLS = 1  # Those under way are paid for, and nobody is waiting for the stop.
    HALT = 2


ORDERS = {
    "": Order.GO_ON,
    StopReason.SPEND_CAP: Order.FINISH_CALLS,
    StopReason.DECIDED: Order.FINISH_CALLS,
}


class Ledger:
    def __init__(self, run: Run, lease: Lease) -> None:
        self.run, self.lease = run, lease
        self.organization = run.workspace.organization
        self.providers = providers_of(self.organization)
        self._read_payer()
        self._decider = Decider(run) if run.stop_when_decided else None
        self._shared_criteria = {each.dataset_id: each.criteria for each in run.graded_by()}
        self._criteria: dict[tuple[UUID, str], list[tuple[int, Definition]]] = {}
        self._batches = 0
        self._left = run.attempts_left
        self._count_workers()

    def _read_payer(self) -> None:
        """Here, since the event loop may not query; and again, since caps and months change."""
        self.run.payer = (
            Run.objects.select_related("workspace").defer("summary").get(id=self.run.id).payer
        )
        self._payer_read_at = time.monotonic()

    def _count_workers(self) -> None:
        """Those that the run has room for, whether or not they have joined it yet."""
        room = math.ceil(self.run.concurrency / self.lease.slots)
        self._workers = min(room, live_workers().count()) if room > 1 else 1

    def fair_lead(self, wanted: int) -> int:
        """How far to claim ahead. The last two rounds go to whichever worker has a slot free."""
        if self._workers <= 1:
            return wanted
        return max(0, min(wanted, self._left // self._workers - 2 * self.lease.slots))

    def _lacks_answers(self) -> bool:
        return self.run.attempts.filter(outcome="not_run", is_parked=False, answer=None).exists()

    def answerers(self) -> list[Answerer | RecordedAnswers]:
        """None are needed where only grading is left, as the agent may be gone by then."""
        if not self._lacks_answers():
            return []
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

    def write(self, jobs: Sequence[Job]) -> Order:
        """Renews the lease and stores results under it.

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
                return Order.HALT
        run = Run.objects.filter(id=self.run.id)
        if self._decider and jobs and (last := self._decider.decided_at()):
            going = run.filter(stop_reason="", error="")
            going.update(stop_reason=StopReason.DECIDED, decided_at_attempt=last)
        if time.monotonic() - self._payer_read_at > PAYER_KEPT_SECONDS:
            self._read_payer()
            self._count_workers()
        reason, error, done, parked = run.values_list(
            "stop_reason", "error", "done", "parked"
        ).get()
        self._left = self.run.total - done - parked
        self._batches += 1
        return Order.HALT if error else ORDERS.get(reason, Order.HALT)

    def _write_calls(self, jobs: Sequence[Job]) -> None:
        own = (job.agent_calls for job in jobs if job.agent_calls and not job.spec.endpoint)
        agent = [span for record in own for span in record.spans]
        judges = [span for job in jobs for record in job.judge_calls for span in record.spans]
        store_own_spans(self.run.workspace_id, agent, source=Source.RUN)
        store_own_spans(self.run.workspace_id, judges, source=Source.JUDGE)

    def _write_results(self, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        rows = [[*(getattr(job, name) for name in WRITTEN), 0] for job in jobs]
        update_rows(Attempt, (*WRITTEN, "crashes"), rows)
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

    def claim(self, count: int, held: Collection[int], crashes: range = INNOCENT) -> list[Job]:
        """The next attempts in the run's order, beyond those already `held`."""
        with connection.cursor() as cursor:
            cursor.execute(
                f"""WITH claimed AS (
                        UPDATE {ATTEMPTS} SET lease_id = %(lease)s WHERE id = ANY(ARRAY(
                            SELECT id FROM {ATTEMPTS} WHERE {FREE} AND id <> ALL(%(held)s::bigint[])
                              AND crashes >= %(fewest)s AND crashes < %(too_many)s
                              AND EXISTS (SELECT FROM {LEASES} WHERE id = %(lease)s)
                              AND EXISTS (SELECT FROM {Run._meta.db_table}
                                  WHERE id = %(run)s AND stop_reason = '' AND error = '')
                            ORDER BY id LIMIT %(count)s FOR NO KEY UPDATE SKIP LOCKED))
                        RETURNING *)
                    SELECT claimed.id, cell_number, dataset_id,
                        {LATEST_CRITERIA if self.run.criteria_versions else "criteria"}::text,
                        jsonb_build_array({VERDICTS}, tool_calls, output_files,
                            {", ".join(Task._fields)}),
                        crashes, {", ".join(RESUMED)}
                    FROM claimed JOIN {TASKS} task ON task.id = revision_id
                    ORDER BY claimed.id""",
                {
                    "run": self.run.id,
                    "lease": self.lease.id,
                    "count": count,
                    "held": list(held),
                    "fewest": crashes.start,
                    "too_many": crashes.stop,
                    "pass": self.run.grading_pass,
                    "versions": json.dumps(self.run.criteria_versions),
                },
            )
            return [self._job(*row) for row in cursor.fetchall()]

    def claim_suspects(self) -> list[Job]:
        """Fewer at a time with each crash, until the one that kills its worker is alone."""
        few = self.claim(SUSPECTS_AT_ONCE, (), range(ALONE_FROM))
        return few or self.claim(1, (), range(BLAMED_FROM + 1))

    def note_lone_try(self, job: Job) -> None:
        """Beforehand, since a crash would leave no chance. Its next result clears the count."""
        Attempt.objects.filter(id=job.id, lease_id=self.lease.id).update(crashes=job.crashes + 1)

    def _job(self, id: int, cell: int, dataset: UUID, own: str, packed: str, *rest: Any) -> Job:
        graded, tool_calls, output_files, *task = json.loads(packed)
        spec, criteria = self.run.specs[cell // self.run.repeats], self._criteria_of(dataset, own)
        verdicts = {each: Verdict(score, passed, "") for each, score, passed in graded or ()}
        crashes, *resumed = rest
        return Job(
            id,
            cell,
            spec,
            Task(*task),
            criteria,
            verdicts,
            crashes,
            tool_calls,
            output_files,
            *resumed,
        )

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
        if self._lacks_answers():
            return False
        Run.objects.filter(id=self.run.id, status=Status.RUNNING).update(status=Status.EVALUATING)
        return True

    def close(self, error: str, cap_reached: str) -> None:
        if error:
            services.fail_run(run=self.run, error=error)
        elif cap_reached:
            services.stop_run(run=self.run, reason=StopReason.SPEND_CAP, note=cap_reached)
        Lease.objects.filter(id=self.lease.id).delete()
        services.end_if_over(run=self.run)


def _has_free_attempts(run: Run) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT FROM {ATTEMPTS} WHERE {FREE} LIMIT 1", {"run": run.id, "lease": 0})
        return bool(cursor.rowcount)
