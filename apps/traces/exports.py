"""Sessions and figures as files."""

from collections.abc import Iterator
from itertools import chain

import orjson
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.batches import batched
from apps.core.paging import keyset_walk
from apps.core.spreadsheets import csv_chunks, download
from apps.traces import calls
from apps.traces.bodies import details_of
from apps.traces.conditions import WORKFLOW, is_on
from apps.traces.figures import Figures, Report
from apps.traces.filters import TraceFilter
from apps.traces.models import Session, Turn
from apps.traces.otlp.files import as_request
from apps.traces.selectors import TURN_ORDER, labels_of, walk_sessions, without_blanks

SESSION_COLUMNS = (
    *("id", "external_id", "started_at", "title", "agent", "user_id", "turn_count", "model_calls"),
    *("errors", "seconds", "input_tokens", "output_tokens", "cache_read_tokens", "cost"),
    "unpriced_calls",
)
FIGURE_COLUMNS = (
    *("requests", "failed", "model_calls", "input_tokens", "output_tokens", "cache_read_tokens"),
    *("cost", "unpriced_calls", "cache_share", "error_rate", "p50", "p95", "p99"),
)
RENAMED = {"cost": "cost_usd", **{name: f"{name}_seconds" for name in ("p50", "p95", "p99")}}
AT_ONCE = 50
ROWS_AT_ONCE = 1000
SPANS_A_LINE = 500


def sessions_as_csv(actor: Actor, sessions: Iterator[Session]) -> Iterator[str]:
    zone = timezone.get_current_timezone()  # The rows are made after the request has ended.
    has_workflows = is_on(actor, WORKFLOW)

    def rows() -> Iterator[list[object]]:
        for some in batched(sessions, ROWS_AT_ONCE):
            labels = labels_of(actor, some)
            for session in some:
                session.started_at = session.started_at.astimezone(zone)
                shown = without_blanks(labels[session.id])
                workflows = "; ".join(each.name for each in shown if each.kind == WORKFLOW)
                values = [getattr(session, name) for name in SESSION_COLUMNS]
                yield [*values, workflows] if has_workflows else values

    header = [RENAMED.get(name, name) for name in SESSION_COLUMNS]
    return csv_chunks([*header, "workflows"] if has_workflows else header, rows())


def sessions_as_otlp(sessions: Iterator[Session]) -> Iterator[bytes]:
    """An export request on each line, as OpenTelemetry's collector writes them."""
    for some_sessions in batched(sessions, AT_ONCE):
        turns = Turn.objects.filter(session_id__any=[each.id for each in some_sessions])
        for some_turns in batched(keyset_walk(turns, order=TURN_ORDER), AT_ONCE):
            spans = chain.from_iterable(calls.spans_of(some_turns).values())
            for line in batched(spans, SPANS_A_LINE):
                yield orjson.dumps(as_request(details_of(line))) + b"\n"


def figures_as_csv(report: Report) -> Iterator[str]:
    starts = [timezone.localtime(start) for start in report.wanted.period.starts]

    def row(bucket: int, group: str, figures: Figures) -> list[object]:
        values = (getattr(figures, name) for name in FIGURE_COLUMNS)
        rounded = (round(each, 4) if isinstance(each, float) else each for each in values)
        return [starts[bucket], *([group] if report.split else []), *rounded]

    header = ["start", *filter(None, [report.split]), *(RENAMED.get(n, n) for n in FIGURE_COLUMNS)]
    return csv_chunks(header, (row(*cell) for cell in report.table()))


def export(
    actor: Actor,
    wanted: TraceFilter,
    sessions: QuerySet[Session],
    *,
    as_otlp: bool,
    ticked: int = 0,
) -> StreamingHttpResponse:
    names = ", ".join(each.name for each in wanted.workspaces)
    audit.record(
        actor, "traces.exported", names, after={"ticked": ticked, "period": str(wanted.period)}
    )
    if as_otlp:
        return download("traces.jsonl", sessions_as_otlp(walk_sessions(sessions)))
    return download("sessions.csv", sessions_as_csv(actor, walk_sessions(sessions)))
