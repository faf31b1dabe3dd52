from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.pages import go_to, query_number
from apps.traces import calls, selectors, timeline
from apps.traces.bodies import details_of
from apps.traces.conventions import messages as said
from apps.traces.conversation import exchanges
from apps.traces.filters import TraceFilter
from apps.traces.models import Kind, Session, Turn
from apps.traces.spans import Span, span_id_of
from apps.traces.views.filtering import filtered, reach_of, state_of

TURNS_A_PAGE = 20
ROWS_AT_ONCE = 150
TABS = ("messages", "cost", "attributes")


@workspace_access(Capability.READ)
@require_GET
def session_detail(request: WorkspaceRequest, session_id: UUID) -> HttpResponse:
    session = selectors.get_session(reach_of(request), session_id)
    context: dict[str, Any] = {"session": session, "state": state_of(request).urlencode()}
    chosen = _chosen_call(request, session)
    if request.htmx.target == "call":
        return render(request, "traces/call.html", context | _panel(request, chosen))

    turns, first = _turns(request, session)
    found = exchanges(turns)
    longest = max((turn.seconds for turn in turns), default=0)
    rows = [
        (number if place == 0 else None, row)
        for number, each in enumerate(found, first + 1)
        for place, row in enumerate(timeline.rows_of(each.turn, each.spans, longest))
    ]
    chosen = chosen or _telling_call([row.span for _, row in rows[:ROWS_AT_ONCE]])
    start = query_number(request, "row")
    end = start + ROWS_AT_ONCE
    context |= {
        "rows": rows[start:end],
        "next_row": end if end < len(rows) else None,
        "rows_left": len(rows) - end,
        "first": first,
        "chosen": chosen and (chosen.trace_id, chosen.span_id),
    }
    if request.htmx:
        return render(request, "traces/session.html#rows", context)
    labels = selectors.labels_of(request.actor, [session])[session.id]
    context |= _panel(request, chosen) | {
        "exchanges": found,
        "labels": selectors.without_blanks(labels),
        "unpriced": selectors.unpriced_in(session),
        "facets": [facet.split("=", 1) for facet in session.facets],
        "earlier": max(first - TURNS_A_PAGE, 0) if first else None,
        "later": first + len(turns) if first + len(turns) < session.turn_count else None,
    }
    return render(request, "traces/session.html", context)


def _turns(request: WorkspaceRequest, session: Session) -> tuple[list[Turn], int]:
    first = query_number(request, "skip")
    with suppress(ValueError, Turn.DoesNotExist):
        wanted = session.turns.get(trace_id=UUID(request.GET.get("turn", "")))
        before = session.turns.filter(started_at__lt=wanted.started_at).count()
        first = before - before % TURNS_A_PAGE
    first = min(first, max(session.turn_count - 1, 0))
    return list(session.turns.order_by(*selectors.TURN_ORDER)[first : first + TURNS_A_PAGE]), first


def _chosen_call(request: WorkspaceRequest, session: Session) -> Span | None:
    trace_id, _, span_id = request.GET.get("call", "").partition("-")
    with suppress(ValueError, OverflowError):
        turns = list(session.turns.filter(trace_id=UUID(trace_id)))
        for spans in calls.spans_of(turns, only=span_id_of(span_id)).values():
            return spans[0]
    return None


def _telling_call(spans: list[Span]) -> Span | None:
    """What a reader most likely came for: the first error, else the costliest call."""
    failed = [span for span in spans if span.error]
    return (
        failed[0] if failed else max(spans, key=lambda s: (s.is_counted, s.cost or 0), default=None)
    )


def _panel(request: WorkspaceRequest, span: Span | None) -> dict[str, Any]:
    if span is None:
        return {}
    detail, tab = details_of([span])[span], request.GET.get("tab")
    panel = {
        "call": span,
        "detail": detail,
        "tabs": TABS,
        "tab": tab if tab in TABS else TABS[0],
        "charges": timeline.charges_of(span),
    }
    if span.kind in (Kind.TOOL, Kind.RETRIEVAL):
        given, result = said.values_of(detail)
        passages = said.passages_in(detail) if span.kind == Kind.RETRIEVAL else []
        return panel | {"given": given, "result": result, "passages": passages}
    return panel | {
        "said": said.input_of(detail) + said.output_of(detail),
        "given": None,
        "result": None,
    }


@workspace_access(Capability.READ)
@require_GET
@filtered("90d")
def step(request: WorkspaceRequest, wanted: TraceFilter, session_id: UUID) -> HttpResponse:
    """To the next or previous session of the list that the reader came from."""
    session = selectors.get_session(reach_of(request), session_id)
    found = selectors.neighbour(wanted, session, older="newer" not in request.GET)
    if found is None:
        messages.info(request, "This is the end of the list.")
    query = state_of(request).urlencode()
    return go_to(
        request, "traces:session", request.workspace.slug, (found or session).id, query=query
    )
