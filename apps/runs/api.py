from uuid import UUID

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from ninja import Query

from apps.accounts.api_access import ApiRequest, idempotent, uploaded
from apps.benchmarks.selectors import benchmarks
from apps.core.api import MAY_BE_CSV, Paged, router
from apps.core.errors import ApiError
from apps.core.paging import keyset_page
from apps.datasets.importing import Options
from apps.runs import (
    baselines,
    evaluation_api,
    overruling,
    passes,
    reopening,
    schemas,
    selectors,
    services,
    splits,
    suspects,
)
from apps.runs.comparing import ComparedRun, Comparing, RunComparison, SharedTask
from apps.runs.estimate import estimate_of
from apps.runs.formats import exporting
from apps.runs.from_file import run_file
from apps.runs.models import Attempt, Run
from apps.runs.schemas import AttemptOut, RunOut

reads, writes = router("Runs"), router("Runs")
writes.add_router("", evaluation_api.writes)
SAME_CAP = reopening.Reopening()


def _run(request: ApiRequest, run_id: UUID) -> Run:
    return selectors.runs(request.auth.workspaces).find(run_id)


def _attempts(run: Run, cell_id: UUID | None) -> tuple[QuerySet[Attempt], list[UUID]]:
    cell_ids = list(run.cells.values_list("id", flat=True))
    attempts = selectors.graded_attempts(run).select_related("revision")
    if cell_id is None:
        return attempts, cell_ids
    if cell_id not in cell_ids:
        raise ApiError(400, "The cellId does not belong to this run.", parameter="cellId")
    return attempts.filter(cell_number=cell_ids.index(cell_id)), cell_ids


@reads.get("/benchmarks/{evaluation_id}/runs", response=list[RunOut])
def list_runs(
    request: ApiRequest, evaluation_id: UUID, query: Query[schemas.RunsQuery]
) -> list[RunOut]:
    """The newest first."""
    runs = benchmarks(request.auth.workspaces).find(evaluation_id).runs.order_by("-number")
    runs = runs.filter(number__lt=query.before) if query.before else runs
    runs = runs.select_related("workspace").prefetch_related("versions__dataset")
    return RunOut.of_all(list(runs[: query.limit]))


@reads.get("/benchmarks/{evaluation_id}/estimate", response=schemas.EstimateOut)
def estimate_run(
    request: ApiRequest, evaluation_id: UUID, query: Query[schemas.EstimateQuery]
) -> schemas.EstimateOut:
    """The calls and the cost of a run, were it to start now."""
    benchmark = benchmarks(request.auth.workspaces).find(evaluation_id)
    return schemas.EstimateOut.of(estimate_of(benchmark, repeats=query.runs_per_task))


@reads.get("/runs/{run_id}/status", response=RunOut)
def get_run_status(request: ApiRequest, run_id: UUID) -> RunOut:
    return RunOut.of(_run(request, run_id))


@reads.get("/runs/{run_id}/progress", response=schemas.Progress)
def get_run_progress(request: ApiRequest, run_id: UUID) -> Run:
    """Cheap enough to poll, whatever the run's size."""
    return _run(request, run_id)


@reads.get("/runs/{run_id}/split", response=splits.Split)
def split_run_results(request: ApiRequest, run_id: UUID, by: str = "") -> splits.Split:
    """Each value's results for the 50 largest groups of tasks that share a metadata value."""
    return splits.split(_run(request, run_id), by)


@reads.get("/runs/{run_id}/export", openapi_extra=MAY_BE_CSV)
def export_run(
    request: ApiRequest, run_id: UUID, format: exporting.Format = "csv"
) -> HttpResponseBase:
    return exporting.export(actor=request.auth, run=_run(request, run_id), format=format)


def _baseline(run: Run, query: schemas.BaselineQuery) -> Run | None:
    if query.baseline:
        return selectors.runs(run.workspace).find(query.baseline)
    return baselines.usual_baseline(run)


@reads.get("/runs/{run_id}/compare", response=RunComparison)
def compare_runs(
    request: ApiRequest, run_id: UUID, query: Query[schemas.BaselineQuery]
) -> RunComparison:
    """Against any run of the same workspace, on the tasks that they share."""
    run = _run(request, run_id)
    if baseline := _baseline(run, query):
        return Comparing(baseline, run).figures()
    return RunComparison(baseline=None, candidate=ComparedRun.of(run))


@reads.get("/runs/{run_id}/compare/tasks", response=Paged[SharedTask])
def list_compared_tasks(
    request: ApiRequest, run_id: UUID, query: Query[schemas.SharedTaskQuery]
) -> Paged[SharedTask]:
    """The tasks that broke, improved or were edited, with both runs' answers."""
    run = _run(request, run_id)
    if query.value >= len(run.specs):
        raise ApiError(400, f"This run's values go from 0 to {len(run.specs) - 1}.")
    if not (baseline := _baseline(run, query)):
        return Paged(items=[], next_cursor=None)
    comparing = Comparing(baseline, run)
    return comparing.tasks(query.value, query.show, after=query.after, limit=query.limit)


@reads.get("/runs/{run_id}/passes", response=list[passes.EarlierPass])
def list_earlier_passes(request: ApiRequest, run_id: UUID) -> list[passes.EarlierPass]:
    """How the run stood before each regrade, and what differs now."""
    run = _run(request, run_id)
    return [passes.EarlierPass.of(run, each) for each in run.earlier_passes.order_by("-number")]


@reads.get("/runs/{run_id}/suspects", response=Paged[suspects.Suspect])
def list_suspect_tasks(
    request: ApiRequest, run_id: UUID, query: Query[schemas.TaskPaging]
) -> Paged[suspects.Suspect]:
    """Tasks that every value fails every time, or that always give a judge error."""
    return suspects.page(_run(request, run_id), after=query.after, limit=query.limit)


@reads.get("/runs/{run_id}/tasks", response=Paged[AttemptOut])
def list_task_results(
    request: ApiRequest, run_id: UUID, query: Query[schemas.AttemptQuery]
) -> Paged[AttemptOut]:
    run = _run(request, run_id)
    attempts, cell_ids = _attempts(run, query.cell_id)
    if query.changed_since_pass:
        attempts = passes.changed(run, attempts, query.changed_since_pass)
    page = keyset_page(
        attempts.filter(outcome=query.outcome) if query.outcome else attempts,
        order=selectors.TASK_ORDER,
        cursor=query.cursor,
        limit=query.limit,
        scope=run.id,
    )
    items = [AttemptOut.of(attempt, run, cell_ids) for attempt in page]
    return Paged(items=items, next_cursor=page.next_cursor)


@reads.get("/runs/{run_id}/tasks/{task_id}", response=AttemptOut)
def get_task_result(
    request: ApiRequest, run_id: UUID, task_id: UUID, query: Query[schemas.CellQuery]
) -> AttemptOut:
    """The task's result in one cell: the first, unless `cellId` names another."""
    run = _run(request, run_id)
    attempts, cell_ids = _attempts(run, query.cell_id)
    attempt = attempts.filter(revision__task_id=task_id).order_by("cell_number").first()
    if attempt is None:
        raise ApiError(400, "The taskId does not belong to this run.", parameter="taskId")
    return AttemptOut.of(attempt, run, cell_ids)


@writes.post("/benchmarks/{evaluation_id}/runs", response={201: schemas.StartedRun})
@idempotent
def start_run(request: ApiRequest, evaluation_id: UUID, body: services.RunOptions) -> RunOut:
    benchmark = benchmarks(request.auth.workspaces).find(evaluation_id)
    run = services.start_run(benchmark=benchmark, started_by=request.auth.user, options=body)
    return schemas.StartedRun.of(run)


@writes.post("/runs", response={201: schemas.FileRunOut})
@idempotent
def start_run_of_file(request: ApiRequest, body: schemas.FileRunIn) -> schemas.FileRunOut:
    """Imports an upload, saves it, and runs the evaluation of that name: all of it or none."""
    with uploaded(request, body.upload_id).file.open("rb") as file:
        run, imported = run_file(
            workspace=request.auth.workspace(body.workspace_id),
            user=request.auth.user,
            file=file,
            reading=Options(body.choice, replace=True, skip_bad_rows=body.skip_bad_rows),
            criteria=body.definitions,
            design=body.design([]),
            options=body,
        )
    return schemas.FileRunOut.of(run, imported=imported)


@writes.post("/runs/{run_id}/stop", response=RunOut)
def stop_run(request: ApiRequest, run_id: UUID) -> RunOut:
    run = _run(request, run_id)
    services.stop_run(run=run)
    return RunOut.of(run)


def _reopened(run: Run, action: reopening.Action, options: reopening.Reopening) -> RunOut:
    action(run=run, options=options)
    return RunOut.of(run)


@writes.post("/runs/{run_id}/resume", response={201: RunOut})
@idempotent
def resume_run(request: ApiRequest, run_id: UUID, body: reopening.Reopening = SAME_CAP) -> RunOut:
    """Runs what was not run."""
    return _reopened(_run(request, run_id), reopening.resume, body)


@writes.post("/runs/{run_id}/retry", response={201: RunOut})
@idempotent
def retry_errors(request: ApiRequest, run_id: UUID, body: reopening.Reopening = SAME_CAP) -> RunOut:
    """Asks again where the agent erred, and grades again where a judge did."""
    return _reopened(_run(request, run_id), reopening.retry_errors, body)


@writes.post("/runs/{run_id}/regrade", response={201: RunOut})
@idempotent
def regrade_run(request: ApiRequest, run_id: UUID, body: reopening.Reopening = SAME_CAP) -> RunOut:
    """Grades the stored answers by the latest saved criteria."""
    return _reopened(_run(request, run_id), reopening.regrade, body)


@writes.put("/runs/{run_id}/pin", response=RunOut)
def pin_run(request: ApiRequest, run_id: UUID) -> RunOut:
    """Makes it what its evaluation's later runs must not regress from."""
    run = _run(request, run_id)
    baselines.set_pinned(actor=request.auth, run=run, is_pinned=True)
    return RunOut.of(run)


@writes.delete("/runs/{run_id}/pin", response=RunOut)
def unpin_run(request: ApiRequest, run_id: UUID) -> RunOut:
    run = _run(request, run_id)
    baselines.set_pinned(actor=request.auth, run=run, is_pinned=False)
    return RunOut.of(run)


@writes.put("/runs/{run_id}/grades/{grade}/overrule", response=AttemptOut)
def overrule_grade(
    request: ApiRequest, run_id: UUID, grade: int, body: schemas.OverruleIn
) -> AttemptOut:
    """Puts the key's owner's verdict in place of a criterion's. Both are kept."""
    run = _run(request, run_id)
    attempt = overruling.overrule(
        actor=request.auth, run=run, grade_id=grade, passed=body.passed, reason=body.reason
    )
    return _as_it_stands(run, attempt)


@writes.delete("/runs/{run_id}/grades/{grade}/overrule", response=AttemptOut)
def undo_overrule(request: ApiRequest, run_id: UUID, grade: int) -> AttemptOut:
    run = _run(request, run_id)
    return _as_it_stands(run, overruling.undo(actor=request.auth, run=run, grade_id=grade))


def _as_it_stands(run: Run, attempt: Attempt) -> AttemptOut:
    attempts, cell_ids = _attempts(run, None)
    return AttemptOut.of(attempts.get(id=attempt.id), run, cell_ids)
