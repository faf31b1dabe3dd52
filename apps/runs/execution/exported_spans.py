"""Waiting for the spans that an endpoint exports. The wait takes none of the run's slots."""

import time
from uuid import UUID

from django.db.models import Exists, OuterRef

from apps.engine.agents.endpoint import OWN_SPANS
from apps.runs.execution.jobs import Job
from apps.traces.conversation import exchanges
from apps.traces.models import Call, Turn
from apps.traces.spans import sum_known

# OpenTelemetry's SDKs export every 5 s by default, so by then every span should be in.
SHORTEST_WAIT = 7.0
LONGEST_WAIT = 30.0
LOOK_EVERY = 1.0


class SpanWait:
    def __init__(self, workspace_id: UUID) -> None:
        self.workspace_id = workspace_id
        self.jobs: dict[int, tuple[Job, float]] = {}
        self.looked_at = 0.0

    def add(self, job: Job) -> None:
        self.jobs[job.id] = job, time.monotonic()

    @property
    def is_due(self) -> bool:
        return bool(self.jobs) and time.monotonic() - self.looked_at > LOOK_EVERY

    def collect(self) -> list[Job]:
        """The attempts whose wait is over, with what their spans say."""
        now = self.looked_at = time.monotonic()
        due = [
            (job, now - since) for job, since in self.jobs.values() if now - since > SHORTEST_WAIT
        ]
        turns = self._turns([job.trace_id for job, _ in due]) if due else {}
        ready = [
            job
            for job, waited in due
            if waited > LONGEST_WAIT or not getattr(turns.get(job.trace_id), "has_gaps", True)
        ]
        arrived = [turns[job.trace_id] for job in ready if job.trace_id in turns]
        said = {each.turn.trace_id: (each, each.tool_calls()) for each in exchanges(arrived)}
        for job in ready:
            del self.jobs[job.id]
            job.has_spans = job.trace_id in said
            if job.trace_id and job.has_spans:
                exchange, calls = said[job.trace_id]
                job.tool_calls, job.passages = calls or job.tool_calls, exchange.passages
                job.cost = sum_known([job.earlier_cost, exchange.turn.cost])
                job.unpriced_calls = exchange.turn.unpriced_calls
        return ready

    def _turns(self, trace_ids: list[UUID | None]) -> dict[UUID | None, Turn]:
        """A span whose parent is missing shows that more are on their way."""
        parents = Call.objects.filter(turn_id=OuterRef("turn_id"), span_id=OuterRef("parent_id"))
        orphans = Call.objects.filter(
            ~Exists(parents), turn=OuterRef("id"), parent_id__isnull=False
        )
        found = Turn.objects.filter(
            workspace_id=self.workspace_id, trace_id__any=trace_ids, call_count__gt=OWN_SPANS
        )
        return {turn.trace_id: turn for turn in found.annotate(has_gaps=Exists(orphans))}
