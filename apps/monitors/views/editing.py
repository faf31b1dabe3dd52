from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest
from apps.agents.catalogue import agents, skills
from apps.benchmarks.selectors import usual_judge_model
from apps.core.forms import errors_on
from apps.grading import library
from apps.grading.definitions import ExactMatch
from apps.monitors import selectors, services
from apps.monitors.forms import (
    BoundRow,
    ChannelsForm,
    MonitorForm,
    OwnRow,
    Row,
    TargetRow,
    problems_of,
)
from apps.monitors.models import Monitor
from apps.monitors.views.access import changes_monitors, get_monitor, to_monitor
from apps.traces.filters import TraceFilter
from apps.traces.periods import Period
from apps.traces.selectors import recent_facets
from apps.traces.views.filtering import reach_of
from apps.workflows.selectors import workflows

NAMED_KINDS = ("workflow", "agent", "skill")
SUGGESTED = 200


def _monitor(request: WorkspaceRequest, monitor_id: UUID | None) -> Monitor:
    return get_monitor(request, monitor_id) if monitor_id else Monitor(workspace=request.workspace)


def _catalogue(request: WorkspaceRequest) -> dict[str, dict[str, str]]:
    """Names by id, for each kind of target."""
    found: list[Any] = [each(request.workspace) for each in (workflows, agents, skills)]
    return {
        kind: {str(key): name for key, name in rows.values_list("id", "name")}
        for kind, rows in zip(NAMED_KINDS, found, strict=True)
    }


def _new_form(request: WorkspaceRequest) -> MonitorForm:
    catalogue = _catalogue(request)
    given = {kind: value for kind in NAMED_KINDS if (value := request.GET.get(kind))}
    names = {kind: catalogue[kind].get(value, value) for kind, value in given.items()}
    targets = [TargetRow(initial={"kind": kind, kind: name}) for kind, name in names.items()]
    initial = {
        "name": ", ".join(names.values()),
        "judge_model": usual_judge_model(request.workspace),
    }
    return MonitorForm(None, [*(targets or [TargetRow()]), OwnRow()], initial=initial)


def _form_of(monitor: Monitor) -> MonitorForm:
    (stored,) = selectors.described([monitor])
    rows: list[Row] = [
        # An agent's id also finds its requests after a rename, so it is not swapped for the name.
        TargetRow(initial=vars(each) | {each.kind: each.id if each.kind == "agent" else each.name})
        for each in stored.targets
    ]
    rows += [OwnRow(initial=each) for each in stored.definitions]
    rows += [BoundRow(initial=vars(each)) for each in stored.library_criteria]
    initial = vars(stored) | {
        "emails": ", ".join(stored.emails),
        "daily_cap_usd": monitor.daily_cap,
    }
    return MonitorForm(None, rows, initial=initial)


def _known_names(request: WorkspaceRequest) -> dict[str, list[str]]:
    seen = recent_facets(TraceFilter(reach_of(request), Period.named("30d")))
    catalogue = _catalogue(request)
    return {
        kind: sorted({*seen.get(kind, ()), *catalogue.get(kind, {}).values()})[:SUGGESTED]
        for kind in (*NAMED_KINDS, "environment", "tag")
    }


@changes_monitors
@require_http_methods(["GET", "POST"])
def edit(request: WorkspaceRequest, monitor_id: UUID | None = None) -> HttpResponse:
    actor, monitor, status = request.actor, _monitor(request, monitor_id), 200
    webhook_host = selectors.webhook_host(monitor)
    if request.method == "POST":
        form = MonitorForm(typed := request.POST.copy())
    else:
        form = _form_of(monitor) if monitor_id else _new_form(request)
    try:
        if form.is_valid():
            with errors_on(form):
                file, revision = form.file(), form.cleaned_data["revision"]
                if monitor_id:
                    services.update_monitor(
                        actor=actor, monitor=monitor, file=file, revision=revision
                    )
                else:
                    services.create_monitor(actor=actor, monitor=monitor, file=file)
                return to_monitor(request, monitor.id)
    except services.StaleRevisionError as error:
        form.add_error(None, f"{error.message} Save again to replace their changes with yours.")
        typed["revision"], status = str(error.current), error.status
    entries = library.entries(actor.organization)
    context = {
        "form": form,
        "monitor": monitor if monitor_id else None,
        "webhook_host": webhook_host,
        "library": [each for each in entries if not isinstance(each.definition, ExactMatch)],
        "known": _known_names(request),
    }
    return render(request, "monitors/form.html", context, status=status)


@changes_monitors
@require_GET
def new_row(request: WorkspaceRequest) -> HttpResponse:
    """A target, a blank criterion, or one from the library."""
    row: Row = OwnRow() if "criterion" in request.GET else TargetRow()
    for entry in library.entries(request.actor.organization):
        if entry.key == request.GET.get("criterion"):
            if entry.shared:
                row = BoundRow(initial={"id": entry.id, "name": entry.definition.name})
            else:
                row = OwnRow(initial=entry.definition.as_json())
    row.visible_fields()[0].field.widget.attrs["autofocus"] = True
    return render(request, "monitors/form.html#row", {"row": row})


@changes_monitors
@require_POST
def try_out(request: WorkspaceRequest) -> HttpResponse:
    form, trial = MonitorForm(request.POST), None
    form.fields["name"].required = False
    if form.is_valid():
        with errors_on(form):
            monitor = Monitor(workspace=request.workspace)
            trial = services.try_file(actor=request.actor, monitor=monitor, file=form.file())
    context = {"trial": trial, "problems": list(problems_of(form, *form.rows))}
    return render(request, "monitors/form.html#trial", context)


@changes_monitors
@require_POST
def send_test_alert(request: WorkspaceRequest, monitor_id: UUID | None = None) -> HttpResponse:
    form, monitor = ChannelsForm(request.POST), _monitor(request, monitor_id)
    monitor.name = monitor.name or "A new monitor"
    if form.is_valid():
        with errors_on(form):
            channels = form.channels()
            if problem := services.send_test_alert(
                actor=request.actor, monitor=monitor, **channels
            ):
                form.add_error(None, problem)
    return render(request, "monitors/form.html#sent", {"problems": list(problems_of(form))})
