from datetime import timedelta
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest
from apps.benchmarks.selectors import usual_judge_model
from apps.core.days import midnight
from apps.core.forms import errors_as_messages, errors_on, posted
from apps.core.pages import go_to, render_page
from apps.core.text import counted
from apps.feedback.selectors import queues
from apps.feedback.views.queues import after_adding
from apps.monitors import services, targeting, watching
from apps.monitors.estimate import likely_cost
from apps.monitors.forms import BackfillForm, SampleForm
from apps.monitors.views.access import changes_monitors, get_monitor, to_monitor
from apps.traces.filters import TraceFilter
from apps.traces.views.filtering import filtered

USUAL_BACKFILL = timedelta(days=6)


@changes_monitors
@require_POST
def set_paused(request: WorkspaceRequest, monitor_id: UUID, is_paused: bool) -> HttpResponse:
    monitor = get_monitor(request, monitor_id)
    services.set_paused(actor=request.actor, monitor=monitor, is_paused=is_paused)
    return to_monitor(request, monitor_id)


@changes_monitors
@require_POST
def accept_rate(request: WorkspaceRequest, monitor_id: UUID) -> HttpResponse:
    watching.accept_rate(actor=request.actor, monitor=get_monitor(request, monitor_id))
    return to_monitor(request, monitor_id)


@changes_monitors
@require_POST
def archive(request: WorkspaceRequest, monitor_id: UUID) -> HttpResponse:
    monitor = services.archive_monitor(
        actor=request.actor, monitor=get_monitor(request, monitor_id)
    )
    messages.success(request, f"Archived {monitor.name}. Its grades stay on their traces.")
    return go_to(request, "monitors:list", request.workspace.slug)


@changes_monitors
@require_http_methods(["GET", "POST"])
def backfill(request: WorkspaceRequest, monitor_id: UUID) -> HttpResponse:
    monitor = get_monitor(request, monitor_id)
    usual = request.GET.get("since", timezone.localdate() - USUAL_BACKFILL)
    form = BackfillForm(request.POST if request.method == "POST" else {"since": usual})
    context: dict[str, object] = {"monitor": monitor, "form": form}
    if form.is_valid():
        day = form.cleaned_data["since"]
        if request.method == "POST":
            count = targeting.backfill(actor=request.actor, monitor=monitor, since=midnight(day))
            messages.success(request, f"Queued {counted(count, 'past request')}.")
            return to_monitor(request, monitor_id, f"from={day}")
        count = targeting.backfill_size(monitor, midnight(day))
        context |= {"count": count, "cost": likely_cost(monitor, count)}
    return render_page(request, "monitors/backfill.html", context, "estimate")


@changes_monitors
@require_POST
def stop_backfill(request: WorkspaceRequest, monitor_id: UUID) -> HttpResponse:
    services.stop_backfill(actor=request.actor, monitor=get_monitor(request, monitor_id))
    return to_monitor(request, monitor_id)


@changes_monitors
@require_http_methods(["GET", "POST"])
@filtered("7d")
def rate_sample(request: WorkspaceRequest, wanted: TraceFilter, monitor_id: UUID) -> HttpResponse:
    monitor, workspace = get_monitor(request, monitor_id), request.workspace
    form = SampleForm(posted(request), workspace=workspace)
    if form.is_valid():
        with errors_on(form):
            added = services.send_sample(
                actor=request.actor, monitor=monitor, period=wanted.period, **form.cleaned_data
            )
            return after_adding(request, form.cleaned_data["queue"], added)
    context = {
        "monitor": monitor,
        "form": form,
        "period": wanted.period,
        "has_queue": queues(workspace).exists(),
    }
    return render(request, "monitors/sample.html", context)


@changes_monitors
@require_POST
def tie_judge(request: WorkspaceRequest, monitor_id: UUID) -> HttpResponse:
    monitor, workspace = get_monitor(request, monitor_id), request.workspace
    with errors_as_messages(request):
        name, usual = request.POST.get("judge", ""), usual_judge_model(workspace)
        judge = services.share_judge(actor=request.actor, monitor=monitor, name=name)
        if not judge.model and monitor.judge_model != usual:
            messages.info(request, f"Give the monitor's judge model, {monitor.judge_model}.")
        query = f"judge={judge.fingerprint(usual)}"
        return go_to(request, "feedback:tie_judge", workspace.slug, query=query)
    return to_monitor(request, monitor_id)
