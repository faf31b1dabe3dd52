from typing import get_args
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.benchmarks.selectors import usual_judge_model
from apps.core.forms import errors_as_messages, errors_on, posted
from apps.core.pages import go_to, query_ids
from apps.core.paging import keyset_page
from apps.feedback import corrected_rates, tuning
from apps.feedback.calibration import Study, calibrations
from apps.feedback.judge_forms import EditForm, TieForm
from apps.feedback.judge_readings import readings
from apps.feedback.judge_report import Report, Shown, worth_reading
from apps.feedback.models import Calibration
from apps.feedback.replay import start_replay
from apps.runs.selectors import runs
from apps.traces.reach import Reach

READ_AT_ONCE = 10


def _find(request: WorkspaceRequest, calibration_id: UUID) -> Calibration:
    return calibrations(request.workspace).find(calibration_id)


def _study(request: WorkspaceRequest, calibration_id: UUID) -> Study:
    return Study(_find(request, calibration_id), Reach.of(request.actor, request.workspace))


def _to_judge(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    return go_to(request, "feedback:judge", request.workspace.slug, calibration_id)


@workspace_access(Capability.READ)
@require_GET
def judge_list(request: WorkspaceRequest) -> HttpResponse:
    tied = calibrations(request.workspace)
    page = keyset_page(tied, order=["-created_at", "-id"], cursor=request.GET.get("cursor"))
    return render(request, "feedback/judges.html", {"page": page})


@workspace_access(Capability.READ)
@require_GET
def judge_row(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    report = Report.of(_study(request, calibration_id))
    return render(request, "feedback/judges.html#figures", {"report": report})


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def tie(request: WorkspaceRequest) -> HttpResponse:
    workspace = request.workspace
    run = next((runs(workspace).find(each) for each in query_ids(request, "run")), None)
    model = (run.judge_model if run else "") or usual_judge_model(workspace)
    form = TieForm(
        posted(request), actor=request.actor, workspace=workspace, run=run, initial={"model": model}
    )
    for key, judge in reversed(form.judges.items()):
        if judge.fingerprint(model) == request.GET.get("judge"):
            form.initial["judge"] = key
    if form.is_valid():
        with errors_on(form):
            tied = tuning.tie(actor=request.actor, workspace=workspace, wanted=form.tie())
            return _to_judge(request, tied.id)
    return render(request, "feedback/judge_tie.html", {"form": form})


@workspace_access(Capability.READ)
@require_GET
def judge_detail(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    return _judge_page(request, _study(request, calibration_id))


def _judge_page(
    request: WorkspaceRequest, study: Study, form: EditForm | None = None
) -> HttpResponse:
    shown: tuple[Shown, ...] = get_args(Shown) if study.draft else ("disagreements",)
    show = next((each for each in shown if each == request.GET.get("show")), shown[0])
    held_out = request.GET.get("part") == "held-out"
    lists = {each: worth_reading(study, each, held_out=held_out) for each in shown}
    current = {"model": study.calibration.model} | (study.draft or study.judge).as_json()
    report = Report.of(study)
    context = {
        "report": report,
        "scorecard": study.calibration.scorecard,
        "show": show,
        "counts": [(name, len(found)) for name, found in lists.items()],
        "held_out": held_out,
        "folded": len(worth_reading(study, show, held_out=True)),
        "page": readings(study, lists[show], cursor=request.GET.get("cursor"), limit=READ_AT_ONCE),
        "form": form or EditForm(initial=current),
        "edit_calls": report.rated - report.ties + report.unjudged,
    }
    return render(request, "feedback/judge.html", context)


@workspace_access(Capability.WRITE)
@require_POST
def edit(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    calibration, form = _find(request, calibration_id), EditForm(request.POST)
    if form.is_valid():
        with errors_on(form):
            work = start_replay(actor=request.actor, calibration=calibration, change=form.edit())
            return go_to(request, "accounts:operation", request.workspace.slug, work.id)
    return _judge_page(request, _study(request, calibration_id), form)


@workspace_access(Capability.WRITE)
@require_POST
def replay(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    work = start_replay(actor=request.actor, calibration=_find(request, calibration_id))
    return go_to(request, "accounts:operation", request.workspace.slug, work.id)


@workspace_access(Capability.WRITE)
@require_POST
def save(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    calibration, seen = _find(request, calibration_id), request.POST.get("seen")
    with errors_as_messages(request):
        saved = tuning.save(actor=request.actor, calibration=calibration, seen=seen)
        messages.success(request, saved.summary)
    return _to_judge(request, calibration_id)


@workspace_access(Capability.WRITE)
@require_POST
def discard(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    tuning.discard(calibration=_find(request, calibration_id))
    return _to_judge(request, calibration_id)


@workspace_access(Capability.WRITE)
@require_POST
def untie(request: WorkspaceRequest, calibration_id: UUID) -> HttpResponse:
    tuning.untie(actor=request.actor, calibration=_find(request, calibration_id))
    return go_to(request, "feedback:judges", request.workspace.slug)


@workspace_access(Capability.READ)
@require_GET
def corrected(request: WorkspaceRequest, run_id: UUID) -> HttpResponse:
    run = runs(request.workspace).find(run_id)
    judges = corrected_rates.corrected(run, Reach.of(request.actor, request.workspace)).judges
    context = {
        "run": run,
        "tied": [each for each in judges if each.calibration_id],
        "untied": [each for each in judges if not each.calibration_id],
    }
    return render(request, "feedback/corrected.html", context) if judges else HttpResponse()
