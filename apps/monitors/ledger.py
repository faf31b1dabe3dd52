"""A worker's side of the database: the requests that it leases, and the results that it writes."""

import time
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from apps.agents.providers import providers_of
from apps.core.bulk import update_rows
from apps.core.ids import new_id
from apps.engine.calls import Patience
from apps.engine.spending.budgets import Payer
from apps.feedback.models import Judgement
from apps.grading.grader import Grader
from apps.grading.switches import check_may_run
from apps.monitors.criteria import criteria_of
from apps.monitors.daily_cap import payer_of
from apps.monitors.grading import Request, requests_of, store_calls
from apps.monitors.models import Monitor, Result
from apps.monitors.targeting import active_monitors
from apps.traces.labels import relabel
from apps.traces.locks import lock_turns
from apps.traces.models import Label, Turn
from apps.traces.spans import sum_known

State = Result.State
LEASE_TIME = timedelta(seconds=10)
RETRY_AFTER = timedelta(minutes=1)
MOST_TRIES, OUTAGE_TRIES = 5, 3
PATIENCE = Patience(timeout=120)
OUTCOMES = {True: State.PASSED, False: State.FAILED, None: State.ERROR}
LABELS = {True: "pass", False: "fail", None: "error"}
FREE = Q(state=State.WAITING) & (Q(leased_until=None) | Q(leased_until__lt=Now()))
WRITTEN = (
    *("id", "state", "graded_at", "revision", "score", "grades", "cost", "unpriced_calls"),
    *("tries", "lease_id", "leased_until", "kept", "lacked_answer", "met_outage"),
)


class Batch(NamedTuple):
    requests: list[Request]
    grader: Grader
    payer: Payer
    revision: int


class Ended(NamedTuple):
    request: Request
    revision: int
    is_skipped: bool = False
    is_put_back: bool = False


def _ready() -> QuerySet[Monitor]:
    return active_monitors().filter(Q(retry_at=None) | Q(retry_at__lt=Now()))


def monitors_with_work() -> list[UUID]:
    has_work = Exists(Result.objects.filter(FREE, monitor=OuterRef("id")))
    return list(_ready().filter(has_work).values_list("id", flat=True))


class Ledger:
    def __init__(self, monitor_id: UUID) -> None:
        self.monitor_id, self.lease_id, self.renewed_at = monitor_id, new_id(), time.monotonic()
        self.results = Result.objects.filter(monitor=monitor_id)
        self.mine = self.results.filter(state=State.WAITING, lease_id=self.lease_id)

    @transaction.atomic
    def claim(self, count: int, held: Collection[int]) -> Batch | None:
        """It reads the monitor each time, so that an edit or a pause takes hold at once."""
        monitor = (
            _ready().select_related("workspace__organization").filter(id=self.monitor_id).first()
        )
        if monitor is None:
            return None
        free = self.results.filter(FREE).exclude(turn_id__any=held).order_by("is_backfill", "id")
        claimed = free.select_for_update(no_key=True, skip_locked=True)
        rows = list(claimed.values_list("turn_id", "tries", "kept")[:count])
        if not rows:
            return None
        tries = {turn_id: made for turn_id, made, _ in rows}
        kept = {turn_id: verdicts for turn_id, _, verdicts in rows}
        criteria = criteria_of(monitor)
        check_may_run([each.as_json() for each in criteria], monitor.name)
        self.results.filter(turn_id__any=tries).update(
            lease_id=self.lease_id, leased_until=Now() + LEASE_TIME, tries=F("tries") + 1
        )
        requests = requests_of(
            list(Turn.objects.filter(id__any=tries)),
            criteria,
            list(monitor.targets.all()),
            pass_mark=monitor.pass_mark,
            judge_model=monitor.judge_model,
        )
        for request in requests:
            request.kept = kept[request.turn.id] or {}
            if tries[request.turn.id] >= MOST_TRIES:
                request.give_up(f"A worker was lost {MOST_TRIES} times while grading this request.")
        grader = Grader(providers_of(monitor.workspace.organization), monitor.judge_model, PATIENCE)
        return Batch(requests, grader, payer_of(monitor), monitor.revision)

    def renew(self, held: Collection[int]) -> None:
        if time.monotonic() - self.renewed_at > LEASE_TIME.total_seconds() / 4:
            self.mine.filter(turn_id__any=held).update(leased_until=Now() + LEASE_TIME)
            self.renewed_at = time.monotonic()

    @transaction.atomic
    def write(self, ended: Sequence[Ended]) -> None:
        """Only under its own lease, so it is safe to repeat, and no request is graded twice."""
        monitor = Monitor.objects.get(id=self.monitor_id)
        by_turn = {each.request.turn.id: each for each in ended}
        trace_ids = [each.request.turn.trace_id for each in ended]
        turns = {turn.id: turn for turn in lock_turns(monitor.workspace_id, trace_ids)}
        store_calls([each.request for each in ended])
        rows = list(self.mine.filter(turn_id__any=by_turn).select_for_update(no_key=True))
        labelled, judgements = [], []
        regraded = [row.turn_id for row in rows if row.grades]
        for row in rows:
            end = by_turn[row.turn_id]
            if end.request.turn.output_span is None and turns[row.turn_id].output_span is not None:
                end.request.kept.clear()  # The answer came while it was being graded.
                end = end._replace(is_put_back=True)
            _fill_in(row, end)
            if not (end.is_skipped or end.is_put_back):
                labelled.append((turns[row.turn_id], LABELS[end.request.passed]))
                judgements += _judgements(end.request)
        update_rows(Result, WRITTEN, [[getattr(row, name) for name in WRITTEN] for row in rows])
        graded = [turn for turn, _ in labelled]
        if regraded:
            same = Judgement.objects.filter(
                fingerprint__any={each.fingerprint for each in judgements}
            )
            same.filter(turn_id__any=regraded).delete()
        Judgement.objects.bulk_create(judgements)
        relabel(graded, Label.Kind.MONITOR, monitor.id, monitor.name, labelled)
        if any(call.has_replies for each in ended for call in each.request.calls):
            self._retry_outages()
        if judgements and monitor.retry_at and monitor.retry_at < timezone.now():
            Monitor.objects.filter(id=monitor.id).update(problem="", retry_at=None)

    def _retry_outages(self) -> None:
        """Now that a judge answers. It may be the request that is at fault, so not for ever."""
        failed = self.results.filter(met_outage=True, graded_at__lt=Now() - RETRY_AFTER)
        failed.filter(state=State.ERROR).update(state=State.WAITING, met_outage=False)

    def put_off(self, problem: str) -> None:
        """Its requests wait, so none is lost to a wrong key."""
        monitor = Monitor.objects.filter(id=self.monitor_id)
        monitor.update(problem=problem, retry_at=Now() + RETRY_AFTER)


def _fill_in(row: Result, end: Ended) -> None:
    request = end.request
    row.cost = sum_known([row.cost, request.cost])
    row.unpriced_calls += sum(each.unpriced_calls for each in request.calls)
    row.lease_id = row.leased_until = None
    row.kept = request.kept if request.passed is None or end.is_skipped or end.is_put_back else None
    if end.is_put_back:
        row.tries -= 1
    elif end.is_skipped:
        row.state, row.graded_at, row.grades = State.SKIPPED, timezone.now(), None
    else:
        row.state, row.graded_at = OUTCOMES[request.passed], timezone.now()
        row.score, row.grades = request.score, request.grades
        row.revision, row.lacked_answer = end.revision, request.turn.output_span is None
        row.met_outage = request.passed is None and request.met_outage and row.tries < OUTAGE_TRIES


def _judgements(request: Request) -> list[Judgement]:
    names = ("fingerprint", "name", "score", "passed", "reason")
    return [
        Judgement(turn=request.turn, **{name: grade[name] for name in names})
        for grade in request.grades
        if "fingerprint" in grade and grade["passed"] is not None
    ]
