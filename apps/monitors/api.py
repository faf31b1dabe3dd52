from uuid import UUID

from django.http import HttpRequest
from django.utils import timezone
from ninja import Query

from apps.accounts.actors import Actor
from apps.accounts.api_access import ApiRequest, KeyAuth, idempotent
from apps.accounts.models import Capability, Feature
from apps.core.api import Paged, reading, router
from apps.core.errors import ApiError
from apps.core.paging import keyset_page
from apps.monitors import schemas, selectors, services, targeting
from apps.monitors.corrected import corrected
from apps.monitors.criteria import criteria_of
from apps.monitors.estimate import likely_cost
from apps.monitors.figures import Figures
from apps.monitors.ledger import OUTCOMES
from apps.monitors.models import Monitor, Result
from apps.monitors.schemas import GradedRequestOut, MonitorOut
from apps.traces.periods import read_time
from apps.traces.reach import Reach
from apps.traces.schemas import PeriodQuery


class WriterAuth(KeyAuth):
    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        actor = super().authenticate(request, token)
        if not services.may_change(actor):
            raise ApiError(403, services.READS_TOO_LITTLE, "TASK_CAPABILITY_MISSING")
        return actor


reads, writes = router("Monitors"), router("Monitors")
reads.auth = KeyAuth(Capability.READ, Feature.MONITORING)
writes.auth = WriterAuth(Capability.WRITE, Feature.MONITORING)
ONE = "/monitors/{monitor_id}"


def _find(request: ApiRequest, monitor_id: UUID) -> Monitor:
    return selectors.monitors(request.auth.workspaces).find(monitor_id)


def _out(monitor: Monitor) -> MonitorOut:
    return selectors.described([monitor])[0]


@reads.get("/monitors", response=list[MonitorOut])
def list_monitors(request: ApiRequest, query: Query[schemas.MonitorQuery]) -> list[MonitorOut]:
    found = selectors.monitors(query.workspaces(request.auth), query.workflow)
    return selectors.described(found.order_by("-id"))


@reads.get(ONE, response=MonitorOut)
def get_monitor(request: ApiRequest, monitor_id: UUID) -> MonitorOut:
    return _out(_find(request, monitor_id))


@reads.get(f"{ONE}/results", response=schemas.MonitorResultsOut)
def get_monitor_results(
    request: ApiRequest, monitor_id: UUID, query: Query[PeriodQuery]
) -> schemas.MonitorResultsOut:
    """Of all time, unless a period is given."""
    monitor = _find(request, monitor_id)
    figures, criteria = Figures(monitor, query.ends()), criteria_of(monitor)
    total, reach = figures.total, Reach.of(request.auth, monitor.workspace)
    return schemas.MonitorResultsOut(
        monitor_id=monitor.id,
        name=monitor.name,
        graded=total.graded,
        passed=total.states[Result.State.PASSED],
        failed=total.states[Result.State.FAILED],
        errors=total.states[Result.State.ERROR],
        skipped=total.states[Result.State.SKIPPED],
        waiting=total.states[Result.State.WAITING],
        pass_rate=total.pass_rate,
        interval=total.interval,
        corrected=corrected(monitor, criteria, figures, reach),
        cost_usd=total.cost,
        unpriced_calls=total.unpriced_calls,
        criteria=figures.criteria(each.name for each in criteria),
        is_alerting=bool(selectors.open_alerts([monitor])),
        alerts=selectors.latest_alerts(monitor),
        problem=monitor.problem or None,
    )


@reads.get(f"{ONE}/grades", response=Paged[GradedRequestOut])
def list_monitor_grades(
    request: ApiRequest, monitor_id: UUID, query: Query[schemas.GradeQuery]
) -> Paged[GradedRequestOut]:
    """The sampled requests whose chats the key may read, newest first."""
    monitor = _find(request, monitor_id)
    found = selectors.results([monitor], *query.ends())
    page = keyset_page(
        selectors.readable(
            found.filter(state=query.outcome) if query.outcome else found,
            Reach.of(request.auth, monitor.workspace),
        ),
        order=["-at", "-id"],
        cursor=query.cursor,
        limit=query.limit,
        scope=monitor.id,
    )
    return Paged(items=[GradedRequestOut.of(each) for each in page], next_cursor=page.next_cursor)


@writes.post("/monitors", response={201: MonitorOut})
@idempotent
def create_monitor(request: ApiRequest, body: schemas.MonitorIn) -> MonitorOut:
    monitor = Monitor(workspace=request.auth.workspace(body.workspace_id))
    return _out(services.create_monitor(actor=request.auth, monitor=monitor, file=body))


@writes.post("/monitors/try", response=schemas.MonitorTrialOut)
def try_monitor(request: ApiRequest, body: schemas.MonitorIn) -> schemas.MonitorTrialOut:
    """Grades a few recent requests. It saves nothing, but a judge's calls are paid for."""
    monitor = Monitor(workspace=request.auth.workspace(body.workspace_id))
    trial = services.try_file(actor=request.auth, monitor=monitor, file=body)
    results = (
        Result(
            turn=row.turn,
            at=row.turn.started_at,
            state=OUTCOMES[row.passed],
            score=row.score,
            grades=row.grades,
            cost=row.cost,
        )
        for row in trial.rows
    )
    return schemas.MonitorTrialOut(
        requests=[GradedRequestOut.of(each) for each in results],
        requests_a_day=trial.requests_a_day,
        cost_a_request_usd=trial.cost_a_request,
        cost_a_day_usd=trial.cost_a_day,
    )


@writes.put(ONE, response=MonitorOut)
def update_monitor(
    request: ApiRequest, monitor_id: UUID, body: schemas.MonitorChange
) -> MonitorOut:
    """Takes the whole monitor. Only `webhookUrl` and `judgeModel` stay if they are left out."""
    monitor = _find(request, monitor_id)
    return _out(
        services.update_monitor(
            actor=request.auth, monitor=monitor, file=body, revision=body.revision
        )
    )


@writes.post(f"{ONE}/pause", response=MonitorOut)
def pause_monitor(request: ApiRequest, monitor_id: UUID) -> MonitorOut:
    monitor = _find(request, monitor_id)
    return _out(services.set_paused(actor=request.auth, monitor=monitor, is_paused=True))


@writes.post(f"{ONE}/resume", response=MonitorOut)
def resume_monitor(request: ApiRequest, monitor_id: UUID) -> MonitorOut:
    monitor = _find(request, monitor_id)
    return _out(services.set_paused(actor=request.auth, monitor=monitor, is_paused=False))


@writes.post(f"{ONE}/backfill", response=schemas.BackfillOut)
def backfill_monitor(
    request: ApiRequest, monitor_id: UUID, body: schemas.BackfillIn
) -> schemas.BackfillOut:
    """Queues past requests in its sample, and again those that were skipped or erred."""
    monitor = _find(request, monitor_id)
    with timezone.override("UTC"), reading("from"):
        since = read_time(body.since)
    if body.dry_run:
        count = targeting.backfill_size(monitor, since)
    else:
        count = targeting.backfill(actor=request.auth, monitor=monitor, since=since)
    cost = likely_cost(monitor, count)
    return schemas.BackfillOut(requests=count, estimated_cost_usd=cost, is_queued=not body.dry_run)


@writes.delete(f"{ONE}/backfill", response=MonitorOut)
def stop_backfill(request: ApiRequest, monitor_id: UUID) -> MonitorOut:
    monitor = _find(request, monitor_id)
    services.stop_backfill(actor=request.auth, monitor=monitor)
    return _out(monitor)


@writes.delete(ONE, response=MonitorOut)
def archive_monitor(request: ApiRequest, monitor_id: UUID) -> MonitorOut:
    """Its grades stay on their traces."""
    return _out(services.archive_monitor(actor=request.auth, monitor=_find(request, monitor_id)))
