from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Min, Q, QuerySet, Sum
from django.http import Http404

from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.core.paging import Page, keyset_page, keyset_walk
from apps.core.subqueries import select_from
from apps.traces import rollups
from apps.traces.conditions import FACETS, LABELS, METADATA, WORKFLOW, is_on
from apps.traces.filters import TraceFilter
from apps.traces.models import UNCLASSIFIED, Call, Label, Rollup, Session, Source
from apps.traces.reach import Reach

SESSION_ORDER = ("-listed_at", "-id")
TURN_ORDER = ("started_at", "id")
MOST_COUNTED = 10_000
SAMPLED_SESSIONS = 1000
MOST_OPTIONS = 200
MOST_RELEASES = 8


def get_session(reach: Reach, given_id: UUID) -> Session:
    """By its own id or by that of one of its traces."""
    sessions = reach.sessions()
    traced = reach.turns().filter(trace_id=given_id).values("session_id")
    for found in (sessions.filter(id=given_id), sessions.filter(id__in=traced)):
        for session in found:
            return session
    raise Http404("No such trace session.")


def session_page(wanted: TraceFilter, cursor: str | None, limit: int) -> Page[Session]:
    return keyset_page(
        wanted.sessions(), order=SESSION_ORDER, cursor=cursor, limit=limit, scope="sessions"
    )


def walk_sessions(sessions: QuerySet[Session]) -> Iterator[Session]:
    return keyset_walk(sessions, order=SESSION_ORDER)


def capped_count(rows: QuerySet[Any], first_page: Page[Any] | None = None) -> tuple[int, bool]:
    if first_page is not None and not first_page.next_cursor:
        count = len(first_page)
    else:
        count = rows.values_list("workspace_id")[: MOST_COUNTED + 1].count()
    return min(count, MOST_COUNTED), count > MOST_COUNTED


def neighbour(wanted: TraceFilter, session: Session, *, older: bool) -> Session | None:
    beyond, order = ("lt", SESSION_ORDER) if older else ("gt", ("listed_at", "id"))
    rest = wanted.sessions().filter(Q((f"listed_at__{beyond}e", session.listed_at)))
    is_beyond = ~Q(listed_at=session.listed_at) | Q((f"id__{beyond}", session.id))
    return rest.filter(is_beyond).order_by(*order).first()


def labels_of(actor: Actor, sessions: Iterable[Session]) -> dict[UUID, list[Label]]:
    """Those that several turns share come once."""
    found: dict[UUID, list[Label]] = defaultdict(list)
    labels = Label.objects.raw(
        f"""SELECT DISTINCT ON (session_id, ref, value) * FROM {Label._meta.db_table}
            WHERE session_id = ANY(%s) ORDER BY session_id, ref, value, id""",
        [[each.id for each in sessions]],
    )
    for label in sorted(labels, key=lambda each: each.id):
        if is_on(actor, label.kind):
            found[label.session_id].append(label)
    return found


def without_blanks(labels: Iterable[Label]) -> list[Label]:
    """The label that says only that a chat fits no workflow is not one to show."""
    return [each for each in labels if (each.kind, each.ref) != (WORKFLOW, UNCLASSIFIED)]


def histogram(wanted: TraceFilter) -> tuple[list[int], list[int]]:
    """Sessions without and with errors, by the bucket that they started in."""
    starts = wanted.period.starts
    sessions = replace(wanted, reads_all=True).sessions()
    counts = [0] * len(starts), [0] * len(starts)
    for has_errors, bucket, count in select_from(
        sessions.values("started_at", "errors"),
        """SELECT errors > 0, greatest(width_bucket(started_at, %s::timestamptz[]), 1), count(*)
            FROM result GROUP BY 1, 2""",
        starts,
    ):
        counts[has_errors][bucket - 1] = count
    return counts


def releases(wanted: TraceFilter) -> list[tuple[str, datetime]]:
    """The latest releases that were first seen in the period."""
    if not wanted.reach.is_whole:
        return []
    here = Q(environment__in=names) if (names := wanted.values_of("environment")) else Q()
    earlier = rollups.before(wanted.period.since)
    seen = earlier.filter(wanted.scope, here, dimension="release").values("value")
    new = wanted.rollups("release").filter(here).exclude(value__in=seen)
    firsts = new.values_list("value").annotate(first=Min("at"))
    return list(firsts.order_by("-first", "value")[:MOST_RELEASES])


def unpriced_models(workspaces: Sequence[Workspace]) -> list[tuple[str, int]]:
    days = rollups.of_all_time().filter(workspace__in=workspaces, source__in=Source.values)
    return _commonest(days.filter(dimension="model"), "value", "unpriced_calls")


def unpriced_during(wanted: TraceFilter) -> list[str]:
    return [name for name, _ in _commonest(wanted.rollups("model"), "value", "unpriced_calls")]


def _commonest(rows: QuerySet[Rollup], column: str, measure: str) -> list[tuple[str, int]]:
    totals = rows.values(column).annotate(total=Sum(measure)).filter(total__gt=0)
    return list(totals.order_by("-total").values_list(column, "total")[:MOST_OPTIONS])


def unpriced_in(session: Session) -> list[str]:
    if not session.unpriced_calls:
        return []
    calls = Call.objects.filter(turn__session=session, is_unpriced=True)
    return sorted(calls.values_list("model", flat=True).distinct()[:20])


def recent_facets(wanted: TraceFilter) -> dict[str, list[str]]:
    """The values of each facet in the latest sessions, commonest first."""
    latest = (
        wanted.reach.sessions().filter(wanted.scope).order_by(*SESSION_ORDER)[:SAMPLED_SESSIONS]
    )
    counts = Counter(
        facet for facets in latest.values_list("facets", flat=True) for facet in facets
    )
    found: dict[str, list[str]] = defaultdict(list)
    for facet, _ in counts.most_common():
        key, _, value = facet.partition("=")
        found[key].append(value)
    return {key: values[:MOST_OPTIONS] for key, values in found.items()}


def metadata_fields(facets: Iterable[str]) -> list[str]:
    return sorted(key for key in facets if key.startswith(METADATA))


def options_of(wanted: TraceFilter, field: str) -> list[tuple[str, str]] | None:
    """Values and names to filter by, for the fields where every one in the period is known."""
    if not wanted.reach.is_whole:
        return None
    labels = Label.objects.filter(workspace__in=wanted.workspaces, kind=field)
    if field == WORKFLOW:
        return _workflow_options(labels)
    if field in LABELS:
        found = (
            labels.values_list("ref", "name", "value").distinct().order_by("name")[:MOST_OPTIONS]
        )
        return [(f"{ref}:{value}", f"{name}: {value}") for ref, name, value in found]
    if field not in (*rollups.DIMENSIONS, *rollups.COLUMNS):
        return None
    rows = wanted.rollups("" if field in rollups.COLUMNS else field)
    commonest = _commonest(rows, rollups.column_of(field), "requests")
    return [(name, name) for name, _ in commonest if name]


def _workflow_options(labels: QuerySet[Label]) -> list[tuple[str, str]]:
    found = labels.exclude(ref=UNCLASSIFIED).values_list("ref", "name").distinct().order_by("name")
    return [(str(ref), name) for ref, name in found[:MOST_OPTIONS]]


def filter_options(wanted: TraceFilter) -> dict[str, list[tuple[str, str]]]:
    recent = recent_facets(wanted)
    return {
        field: options_of(wanted, field) or [(value, value) for value in recent.get(field, ())]
        for field in (*FACETS, *LABELS, *metadata_fields(recent))
    }
