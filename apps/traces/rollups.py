"""Keeps `Rollup` equal to the turns and calls that are stored."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby, pairwise

from django.db import connection, transaction
from django.db.models import Q, QuerySet

from apps.core.locks import alone
from apps.traces import latency
from apps.traces.models import Call, Rollup, Turn

ROLLUPS, TURNS, CALLS = (model._meta.db_table for model in (Rollup, Turn, Call))
# Every row has these, so they combine with each other and with one dimension.
COLUMNS = ("environment", "agent")
# Users and metadata have too many values to gain from a rollup.
COLUMN_DIMENSIONS = ("release", "skill", "skill_version")
DIMENSIONS = (*COLUMN_DIMENSIONS, "tag", "model")
# A row's length in minutes.
UNMERGED, QUARTER, HOUR, DAY = 0, 15, 60, 24 * 60
MERGED_AT_ONCE = 20_000

# Each measure of one turn `t`. A request is a turn, and it failed if any of its calls did.
OF_TURN = {
    "requests": "1",
    "failed": "(t.errors > 0)::int",
    "model_calls": "t.model_calls",
    "priced": "(t.cost IS NOT NULL)::int",
    "unpriced_calls": "t.unpriced_calls",
    "input_tokens": "coalesce(t.input_tokens, 0)",
    "output_tokens": "coalesce(t.output_tokens, 0)",
    "cache_read_tokens": "t.cache_read_tokens",
    "cost": "coalesce(t.cost, 0)",
    "latencies": latency.sql("t.busy_ms"),
}
# The same of one call `c`. For a model, a request is a call to it.
OF_CALL = {
    "requests": "c.is_model_call::int",
    "failed": "(c.is_model_call AND c.error <> '')::int",
    "model_calls": "c.is_model_call::int",
    "priced": "(c.is_counted AND c.cost IS NOT NULL)::int",
    "unpriced_calls": "c.is_unpriced::int",
    **{
        name: f"CASE WHEN c.is_counted THEN coalesce(c.{name}, 0) ELSE 0 END"
        for name in ("input_tokens", "output_tokens", "cache_read_tokens", "cost")
    },
    "latencies": "CASE WHEN c.is_model_call THEN {} ELSE 0 END".format(
        latency.sql("date_part('epoch', c.ended_at - c.started_at) * 1000")
    ),
}
JOIN_CALLS = f"JOIN {CALLS} c ON c.turn_id = t.id AND (c.is_counted OR c.is_model_call)"
TAGS = "SELECT substr(facet, 5) AS tag FROM unnest(t.facets) facet WHERE starts_with(facet, 'tag=')"
MEASURES = ", ".join(OF_TURN)
KEY = "workspace_id, source, dimension, at, environment, agent, value"


def _rows(dimension: str, value: str, measures: dict[str, str], joined: str) -> str:
    return f"""SELECT t.workspace_id, t.source, {dimension},
            date_bin('15 minutes', t.started_at, '2000-01-01Z'), t.environment, t.agent, {value},
            {", ".join(f"%(sign)s * sum({each})" for each in measures.values())}
        FROM t {joined} GROUP BY 1, 2, 3, 4, 5, 6, 7"""


_JOIN_FACETS = f"""JOIN LATERAL (
        VALUES ('', ''), {", ".join(f"('{name}', t.{name})" for name in COLUMN_DIMENSIONS)}
        UNION ALL SELECT 'tag', tag FROM ({TAGS}) tags
    ) facet(dimension, value) ON dimension = '' OR value <> ''"""
_BY_FACET = _rows("dimension", "value", OF_TURN, _JOIN_FACETS)
_BY_MODEL = _rows("'model'", "c.model", OF_CALL, JOIN_CALLS + " AND c.turn_id = ANY(%(turns)s)")
_APPLY = f"""WITH t AS (SELECT * FROM {TURNS} WHERE id = ANY(%(turns)s))
    INSERT INTO {ROLLUPS} ({KEY}, {MEASURES}) {_BY_FACET} UNION ALL {_BY_MODEL}"""


def add(turn_ids: Sequence[int]) -> None:
    _apply(turn_ids, 1)


def subtract(turn_ids: Sequence[int]) -> None:
    """Call it before locked turns change or go, and `add` after."""
    _apply(turn_ids, -1)


def _apply(turn_ids: Sequence[int], sign: int) -> None:
    if turn_ids:
        with connection.cursor() as cursor:
            cursor.execute(_APPLY, {"turns": list(turn_ids), "sign": sign})


def column_of(field: str) -> str:
    """Where a row holds the value of one of the `COLUMNS` or `DIMENSIONS`."""
    return field if field in COLUMNS else "value"


def of_all_time() -> QuerySet[Rollup]:
    return Rollup.objects.filter(minutes__in=(UNMERGED, DAY))


def before(moment: datetime) -> QuerySet[Rollup]:
    day = moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return between([datetime.fromtimestamp(0, UTC), day], moment)


def between(edges: Sequence[datetime], until: datetime | None = None) -> QuerySet[Rollup]:
    """The fewest rows that cover the time from the first edge, with none lying across an edge."""
    stretches = list(pairwise([*edges, until]))
    covered = _from_to(UNMERGED, edges[0], until)
    for minutes, alike in groupby(stretches, _longest_to_fit):
        starts, ends = zip(*alike, strict=True)
        covered |= _from_to(minutes, starts[0], ends[-1])
    return Rollup.objects.filter(covered)


def _longest_to_fit(ends: tuple[datetime | None, datetime | None]) -> int:
    seconds = [each.timestamp() for each in ends if each]
    fitting = (size for size in (DAY, HOUR) if not any(each % (size * 60) for each in seconds))
    return next(fitting, QUARTER)


def _from_to(minutes: int, since: datetime | None, until: datetime | None) -> Q:
    rows = Q(minutes=minutes, at__gte=since)
    return rows & Q(at__lt=until) if until else rows


def _presence(row: str) -> str:
    """Zero once all that a row counted has been subtracted."""
    return f"{row}.requests + {row}.priced + {row}.unpriced_calls"


_MERGE = f"""WITH taken AS (DELETE FROM {ROLLUPS} WHERE id = ANY(ARRAY(
        SELECT id FROM {ROLLUPS} WHERE minutes = {UNMERGED} ORDER BY id LIMIT {MERGED_AT_ONCE}))
        RETURNING *)
    MERGE INTO {ROLLUPS} old USING (
        SELECT workspace_id, source, dimension, environment, agent, value, size AS minutes,
            date_bin(make_interval(mins => size), at, '2000-01-01Z') AS at,
            {", ".join(f"sum({name}) AS {name}" for name in OF_TURN)}
        FROM taken, unnest(ARRAY[{QUARTER}, {HOUR}, {DAY}]) size GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
    ) new ON {" AND ".join(f"old.{name} = new.{name}" for name in (*KEY.split(", "), "minutes"))}
    WHEN MATCHED AND {_presence("old")} + {_presence("new")} = 0 THEN DELETE
    WHEN MATCHED THEN UPDATE SET {", ".join(f"{n} = old.{n} + new.{n}" for n in OF_TURN)}
    WHEN NOT MATCHED AND {_presence("new")} <> 0 THEN
        INSERT ({KEY}, minutes, {MEASURES}) VALUES ({KEY}, minutes, {MEASURES})"""


def merge() -> None:
    """Leaves one row for each key and length, and none where everything has been subtracted."""
    waiting = Rollup.objects.filter(minutes=UNMERGED).order_by("id").values("id")
    has_more = bool(waiting[:1])
    while has_more:
        with alone("merge rollups") as is_alone:
            if not is_alone:
                return
            has_more = bool(waiting[MERGED_AT_ONCE : MERGED_AT_ONCE + 1])
            with transaction.atomic(), connection.cursor() as cursor:
                # The planner cannot tell how few rows are waiting, and would read the whole table.
                cursor.execute(
                    f"SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; {_MERGE}"
                )
