from datetime import datetime
from typing import Literal
from uuid import UUID

from django.http import Http404
from ninja import Query
from pydantic import Field

from apps.accounts.api_access import ApiRequest, WorkspaceScope, idempotent
from apps.accounts.models import Workspace
from apps.core.api import Input, OperationOut, Paged, Paging, Schema, router
from apps.core.paging import keyset_page
from apps.datasets.selectors import datasets
from apps.feedback import corrected_rates, selectors, tuning
from apps.feedback.calibration import Study, calibrations
from apps.feedback.judge_readings import Reading, readings
from apps.feedback.judge_report import Report, Shown, worth_reading
from apps.feedback.models import Calibration
from apps.feedback.replay import start_replay
from apps.grading import library
from apps.grading.definitions import name_key
from apps.grading.library import AnyJudge
from apps.runs.selectors import runs
from apps.traces.reach import Reach

reads, writes = router("Judges"), router("Judges")


class JudgeOut(Schema):
    id: UUID
    org_id: UUID | None
    created_by_id: UUID | None
    created_at: datetime | None
    type: Literal["SYSTEM", "USER"]
    name: str
    description: str | None = None
    kind: str
    instructions: str
    model: str | None
    output_type: Literal["BOOLEAN", "FLOAT"] = Field(description="A FLOAT runs from 0 to 1")
    pass_mark: float
    scorecard_count: int = Field(description="Those it is tied to, in the caller's workspaces")


class CalibrationQuery(WorkspaceScope, Paging):
    pass


class ReadingQuery(Paging):
    show: Shown = "disagreements"
    held_out: bool = False


class TieIn(Input):
    judge: str = Field(description="An id or name in the library, or a name in the dataset")
    dataset_id: UUID | None = None
    scorecard_id: UUID
    question_key: str
    pass_from: float = Field(default=0.5, description="The lowest question score that passes")
    judge_model: str = Field(default="", max_length=300)
    workspace_id: UUID | None = None


class Untied(Schema):
    id: UUID


def _find(request: ApiRequest, calibration_id: UUID) -> Calibration:
    return calibrations(request.auth.workspaces).find(calibration_id)


def _study(request: ApiRequest, calibration: Calibration) -> Study:
    return Study(calibration, Reach.of(request.auth))


@reads.get("/judges", response=list[JudgeOut])
def list_judges(request: ApiRequest) -> list[JudgeOut]:
    """The library's judges: the built-in ones, then the organization's, newest first."""
    tied = list(Calibration.objects.within(request.auth.workspaces).defer("definition", "draft"))
    found = [
        JudgeOut(
            id=entry.id,
            org_id=entry.shared.organization_id if entry.shared else None,
            created_by_id=entry.shared.author_id if entry.shared else None,
            created_at=entry.shared.created_at if entry.shared else None,
            type="USER" if entry.shared else "SYSTEM",
            output_type="FLOAT" if judge.output == "score" else "BOOLEAN",
            scorecard_count=len({e.scorecard_id for e in tied if tuning.is_same(judge, e)}),
            **judge.model_dump(include={"name", "kind", "instructions", "model", "pass_mark"}),
        )
        for entry, judge in library.judges(request.auth.organization)
    ]
    return sorted(found, key=lambda e: (e.type, -e.created_at.timestamp() if e.created_at else 0))


@reads.get("/calibrations", response=Paged[Report])
def list_calibrations(request: ApiRequest, query: Query[CalibrationQuery]) -> Paged[Report]:
    """The judges that are tied to a scorecard question, newest first."""
    tied = calibrations(query.workspaces(request.auth))
    page = keyset_page(tied, order=["-created_at", "-id"], cursor=query.cursor, limit=query.limit)
    items = [Report.of(_study(request, each)) for each in page]
    return Paged(items=items, next_cursor=page.next_cursor)


@reads.get("/calibrations/{calibration_id}", response=Report)
def get_calibration(request: ApiRequest, calibration_id: UUID) -> Report:
    return Report.of(_study(request, _find(request, calibration_id)))


@reads.get("/calibrations/{calibration_id}/disagreements", response=Paged[Reading])
def list_disagreements(
    request: ApiRequest, calibration_id: UUID, query: Query[ReadingQuery]
) -> Paged[Reading]:
    """Of the tuning part, unless `heldOut` is set."""
    study = _study(request, _find(request, calibration_id))
    found = worth_reading(study, query.show, held_out=query.held_out)
    page = readings(study, found, cursor=query.cursor, limit=query.limit)
    return Paged(items=page.items, next_cursor=page.next_cursor)


@reads.get("/runs/{run_id}/corrected", response=corrected_rates.Corrected)
def get_corrected_pass_rates(request: ApiRequest, run_id: UUID) -> corrected_rates.Corrected:
    """A finished run's pass rates, corrected for the errors of each tied judge."""
    run = runs(request.auth.workspaces).find(run_id)
    return corrected_rates.corrected(run, Reach.of(request.auth))


def _named_judge(workspace: Workspace, body: TieIn) -> AnyJudge:
    if body.dataset_id:
        found = [("", e) for e in tuning.judges_of(datasets(workspace).find(body.dataset_id))]
    else:
        found = [(str(entry.id), e) for entry, e in library.judges(workspace.organization)]
    for judge_id, judge in found:
        if name_key(body.judge) in (judge_id or None, name_key(judge.name)):
            return judge
    raise Http404(f"The {'dataset' if body.dataset_id else 'library'} has no such judge.")


@writes.post("/calibrations", response={201: Report})
@idempotent
def tie_judge(request: ApiRequest, body: TieIn) -> Report:
    actor = request.auth
    workspace = actor.workspace(body.workspace_id)
    scorecard = selectors.scorecards(actor, [workspace]).filter(id=body.scorecard_id).first()
    if scorecard is None:
        raise Http404("No such scorecard.")
    judge = _named_judge(workspace, body)
    wanted = tuning.Tie(judge, scorecard, body.question_key, body.pass_from, body.judge_model)
    return Report.of(_study(request, tuning.tie(actor=actor, workspace=workspace, wanted=wanted)))


@writes.delete("/calibrations/{calibration_id}", response=Untied)
def untie_judge(request: ApiRequest, calibration_id: UUID) -> Untied:
    tuning.untie(actor=request.auth, calibration=_find(request, calibration_id))
    return Untied(id=calibration_id)


@writes.post("/calibrations/{calibration_id}/replay", response={201: OperationOut})
@idempotent
def replay_judge(request: ApiRequest, calibration_id: UUID, body: tuning.Edit) -> OperationOut:
    """Any field given is kept as an unsaved edit and replayed too. Follow `/operations/{id}`."""
    calibration = _find(request, calibration_id)
    started = start_replay(actor=request.auth, calibration=calibration, change=body)
    return OperationOut.model_validate(started)


@writes.post("/calibrations/{calibration_id}/save", response=tuning.Saved)
def save_judge_edit(request: ApiRequest, calibration_id: UUID) -> tuning.Saved:
    """Makes the edit the judge: here, in the library, and in this workspace's dataset drafts."""
    return tuning.save(actor=request.auth, calibration=_find(request, calibration_id))


@writes.post("/calibrations/{calibration_id}/discard", response=Report)
def discard_judge_edit(request: ApiRequest, calibration_id: UUID) -> Report:
    calibration = _find(request, calibration_id)
    tuning.discard(calibration=calibration)
    return Report.of(_study(request, calibration))
