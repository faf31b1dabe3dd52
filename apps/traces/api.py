from uuid import UUID

from django.shortcuts import get_list_or_404, get_object_or_404
from django.utils import timezone
from ninja import Query

from apps.accounts.api_access import ApiRequest, KeyAuth, idempotent, uploaded
from apps.accounts.models import Capability
from apps.core.api import OperationOut, Paged, Paging, reading, router
from apps.core.models import Operation
from apps.core.paging import keyset_page
from apps.traces import calls, intake, schemas, selectors, view_api, walks
from apps.traces.bodies import load_details
from apps.traces.conditions import METADATA, check_on, is_on
from apps.traces.conversation import exchanges
from apps.traces.figures import Report
from apps.traces.models import Label, Turn
from apps.traces.reach import Reach
from apps.traces.schemas import Counted, ModelCallOut, RecordOut, SessionOut, TurnOut, Window
from apps.traces.tree import nest

reads, writes = router("Traces"), router("Traces")
reads.add_router("", view_api.reads)
writes.add_router("", view_api.writes)
AGENT_KEYS_TOO = KeyAuth(Capability.READ, admits_agent_keys=True)


@reads.get("/traces/sessions", response=Counted[SessionOut], auth=AGENT_KEYS_TOO)
def list_trace_sessions(
    request: ApiRequest, query: Query[schemas.TracePageQuery]
) -> Counted[SessionOut]:
    """Newest first, in the key's workspace unless `workspaceScope` says otherwise."""
    step = walks.step(walks.SESSIONS, query.wanted(request.auth), query.cursor, query.limit)
    labels = selectors.labels_of(request.auth, step.page)
    items = [SessionOut.of(session, labels[session.id]) for session in step.page]
    return Counted[SessionOut].of(step, items)


@reads.get("/traces/sessions/{session_id}", response=SessionOut, auth=AGENT_KEYS_TOO)
def get_trace_session(request: ApiRequest, session_id: UUID) -> SessionOut:
    """By its id, or by the id of one of its traces."""
    session = selectors.get_session(Reach.of(request.auth), session_id)
    return SessionOut.of(session, selectors.labels_of(request.auth, [session])[session.id])


@reads.get("/traces/sessions/{session_id}/turns", response=Paged[TurnOut], auth=AGENT_KEYS_TOO)
def list_turns(request: ApiRequest, session_id: UUID, query: Query[Paging]) -> Paged[TurnOut]:
    """Oldest first, each with all its spans and their messages."""
    session = selectors.get_session(Reach.of(request.auth), session_id)
    page = keyset_page(
        session.turns.all(),
        order=selectors.TURN_ORDER,
        cursor=query.cursor,
        limit=query.limit,
        scope=session.id,
    )
    return Paged[TurnOut](items=_in_full(page.items), next_cursor=page.next_cursor)


@reads.get("/traces/turns/{trace_id}", response=TurnOut, auth=AGENT_KEYS_TOO)
def get_turn(request: ApiRequest, trace_id: UUID) -> TurnOut:
    turns = Reach.of(request.auth).turns().filter(trace_id=trace_id)
    return _in_full(get_list_or_404(turns)[:1])[0]


def _in_full(turns: list[Turn]) -> list[TurnOut]:
    spans = calls.spans_of(turns)
    load_details(span for each in spans.values() for span in each)
    return [
        TurnOut.of(
            each.turn,
            input=each.question,
            output=each.answer,
            passages=each.passages,
            spans=[schemas.CallDetail.of(node.span) for node in nest(each.spans)],
        )
        for each in exchanges(turns, spans)
    ]


@reads.get("/traces/calls", response=Counted[ModelCallOut], auth=AGENT_KEYS_TOO)
def list_model_calls(
    request: ApiRequest, query: Query[schemas.TracePageQuery]
) -> Counted[ModelCallOut]:
    """Model calls, newest first. Filters other than `model` apply to the call's turn."""
    step = walks.step(walks.CALLS, query.wanted(request.auth), query.cursor, query.limit)
    return Counted[ModelCallOut].of(step, [ModelCallOut.of(call) for call in step.page])


@reads.get("/traces/filter-options", response=schemas.FilterOptions, auth=AGENT_KEYS_TOO)
def get_filter_options(request: ApiRequest, query: Query[schemas.TraceQuery]) -> object:
    options = selectors.filter_options(query.wanted(request.auth))
    named = {
        f"{field}s": [{"id": id, "name": name} for id, name in each if is_on(request.auth, field)]
        for field, each in options.items()
    }
    metadata = {
        field.removeprefix(METADATA): [value for value, _ in each]
        for field, each in options.items()
        if field.startswith(METADATA)
    }
    return named | {"metadata": metadata}


@reads.get("/analytics/records", response=Counted[RecordOut])
def list_analytics_records(
    request: ApiRequest, query: Query[schemas.RecordQuery]
) -> Counted[RecordOut]:
    """One for each request to an agent, the last stored first."""
    step = walks.step(walks.RECORDS, query.wanted(request.auth), query.cursor, query.limit)
    rated = list(
        Label.objects.filter(
            kind=Label.Kind.FEEDBACK, session_id__any=[t.session_id for t in step.page]
        )
    )
    records = [
        RecordOut.of(
            turn,
            id=turn.trace_id.hex,
            kind="root_task",
            outcome="error" if turn.errors else "ok",
            feedback=[each for each in rated if each.turn_id == turn.id],
        )
        for turn in step.page
    ]
    return Counted[RecordOut].of(step, records)


@reads.get("/analytics/series", response=schemas.Series)
def get_series(request: ApiRequest, query: Query[schemas.FiguresQuery]) -> schemas.Series:
    """Spend, tokens, errors and latency by UTC day, or by hour for up to two days."""
    check_on(request.auth, query.split)
    with timezone.override("UTC"):
        wanted = query.wanted(request.auth)
        starts = wanted.period.starts
    with reading("split"):
        cells = Report(wanted, query.split).table()
    items = [
        schemas.CostFiguresOut.of(starts[bucket], group, figures)
        for bucket, group, figures in cells
    ]
    return schemas.Series(items=items, window=Window.of(wanted.period))


@reads.get("/operations/{operation_id}", response=OperationOut)
def get_operation(request: ApiRequest, operation_id: UUID) -> Operation:
    """The progress of long work that the key's owner started, such as an import."""
    workspace_ids = [workspace.id for workspace in request.auth.workspaces]
    own = Operation.objects.filter(workspace_id__in=workspace_ids, user_id=request.auth.user.id)
    return get_object_or_404(own.defer("arguments"), id=operation_id)


@writes.post("/traces/import", response={201: OperationOut})
@idempotent
def import_traces(request: ApiRequest, body: schemas.TraceFileIn) -> OperationOut:
    started = intake.start_import(
        workspace=request.auth.workspace(body.workspace_id),
        user=request.auth.user,
        upload=uploaded(request, body.upload_id),
    )
    return OperationOut.model_validate(started)
