from contextlib import suppress
from uuid import UUID

from django.core.exceptions import BadRequest, ValidationError
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_http_methods
from pydantic import ValidationError as SchemaError

from apps.accounts import audit
from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.paging import PAGE_SIZE
from apps.core.spreadsheets import download
from apps.feedback import entries, giving, panels
from apps.feedback.answers import title_of
from apps.feedback.giving import About, Subject
from apps.feedback.panels import FeedbackForm, Panel
from apps.runs.selectors import runs
from apps.traces.models import Session
from apps.traces.reach import Reach
from apps.traces.selectors import TURN_ORDER, get_session
from apps.traces.spans import span_id_of
from apps.traces.views.session import TURNS_A_PAGE

WHOLE = "session"


def _wanted(request: WorkspaceRequest) -> entries.EntryFilter:
    try:
        return entries.EntryFilter.model_validate({k: v for k, v in request.GET.items() if v})
    except SchemaError:
        raise BadRequest("A filter in this address is malformed.") from None


@workspace_access(Capability.READ)
@require_GET
def feedback_list(request: WorkspaceRequest) -> HttpResponse:
    reach, wanted = Reach.of(request.actor, request.workspace), _wanted(request)
    found = entries.entries(reach, request.user, wanted)
    page = entries.entry_page(found, request.GET.get("cursor"), PAGE_SIZE)
    context = {
        "page": page,
        "rows": [(entries.FeedbackOut.of(row), title_of(row)) for row in page],
        "wanted": wanted,
        "is_filtered": bool(wanted.model_fields_set),
    }
    return render(request, "feedback/entries.html", context)


@workspace_access(Capability.READ)
@require_GET
def export(request: WorkspaceRequest) -> HttpResponseBase:
    reach, wanted = Reach.of(request.actor, request.workspace), _wanted(request)
    filters = wanted.model_dump(mode="json", exclude_none=True)
    audit.record(request.actor, "feedback.exported", request.workspace.name, after=filters or None)
    found = entries.entries(reach, request.user, wanted)
    return download("feedback.csv", entries.entries_as_csv(found))


@workspace_access(Capability.READ)
@require_http_methods(["GET", "POST"])
def on_session(request: WorkspaceRequest, session_id: UUID) -> HttpResponse:
    """Each `on` is the whole session, a trace id, or a trace id and a span id."""
    session = get_session(Reach.of(request.actor, request.workspace), session_id)
    keys = request.GET.getlist("on")[: TURNS_A_PAGE + 1] or [WHOLE]
    return _answer(request, _panels_of(session, keys))


def _panels_of(session: Session, keys: list[str]) -> list[Panel]:
    subjects = {}
    for key in keys:
        trace, _, span = key.partition("-")
        with suppress(ValueError, OverflowError):
            about, span_id = (About.CALL, span_id_of(span)) if span else (About.TURN, None)
            subjects[key] = Subject(about, UUID(trace), span_id)
    named = session.turns.filter(trace_id__any=[each.trace_id for each in subjects.values()])
    turns = {turn.trace_id: turn for turn in named}
    found = [
        Panel(key, each, turns[each.trace_id])
        for key, each in subjects.items()
        if each.trace_id in turns
    ]
    if WHOLE in keys and (first := session.turns.order_by(*TURN_ORDER).first()):
        found.insert(0, Panel(WHOLE, Subject(About.SESSION, first.trace_id), first))
    if not found:
        raise Http404("No such turn.")
    return found


@workspace_access(Capability.READ)
@require_http_methods(["GET", "POST"])
def on_attempt(request: WorkspaceRequest, run_id: UUID, number: int, cell: int) -> HttpResponse:
    run = runs(request.workspace).find(run_id)
    attempt = get_object_or_404(run.attempts, task_number=number, cell_number=cell)
    subject = Subject(About.ATTEMPT, attempt_id=attempt.id)
    return _answer(request, [Panel(f"attempt-{cell}", subject, attempt)])


def _answer(request: WorkspaceRequest, shown: list[Panel]) -> HttpResponse:
    """A POST is about the first panel."""
    if request.method == "POST":
        form = FeedbackForm(request.POST)
        if "remove" in request.POST or form.is_valid():
            said = giving.NOTHING if "remove" in request.POST else form.said()
            # Saying nothing twice, as a double click on Remove does, is no mistake.
            with suppress(ValidationError):
                giving.give(
                    workspace=request.workspace,
                    subject=shown[0].subject,
                    giver=request.user,
                    said=said,
                )
        else:
            shown[0].refused = form
    panels.fill(shown, request.actor, request.workspace)
    return render(request, "feedback/panels.html", {"panels": shown})
