"""Keeps `Rollup` equal to the turns and calls that are stored."""

from collections.abc import Sequence

from django.db import connection

from apps.core.locks import alone
from apps.traces import latency
from apps.traces.models import Call, Rollup, Turn

ROLLUPS, TURNS, CALLS = (model._meta.db_table for model in (Rollup, Turn, Call))
# Users and metadata have too many values to gain from a rollup.
COLUMN_DIMENSIONS = ("agent", "release", "skill", "skill_version")
DIMENSIONS = (*COLUMN_DIMENSIONS, "tag", "model")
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
MEASURES = ", ".join(OF_TURN)
KEY = "workspace_id, source, dimension, at, environment, value"


def _rows(dimension: str, value: str, measures: dict[str, str], joined: str) -> str:
    return f"""SELECT t.workspace_id, t.source, {dimension},
            date_bin('15 minutes', t.started_at, '2000-01-01Z'), t.environment, {value},
            {", ".join(f"%(sign)s * sum({each})" for each in measures.values())}
        FROM t {joined} GROUP BY 1, 2, 3, 4, 5, 6"""


_JOIN_FACETS = f"""JOIN LATERAL (
        VALUES ('', ''), {", ".join(f"('{name}', t.{name})" for name in COLUMN_DIMENSIONS)}
        UNION ALL SELECT 'tag', substr(facet, 5) FROM unnest(t.facets) facet
            WHERE starts_with(facet, 'tag=')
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


def merge() -> None:
    """Leaves one row for each key, and none where everything has been subtracted."""
    with alone("merge rollups") as is_alone, connection.cursor() as cursor:
        while is_alone:
            cursor.execute(
                f"""WITH waiting AS (SELECT DISTINCT workspace_id, source, dimension, at FROM (
                        SELECT * FROM {ROLLUPS} WHERE NOT is_merged ORDER BY id LIMIT %s) first),
                    gone AS (DELETE FROM {ROLLUPS} WHERE id = ANY(ARRAY(
                        SELECT id FROM waiting JOIN {ROLLUPS}
                        USING (workspace_id, source, dimension, at))) RETURNING *),
                    kept AS (INSERT INTO {ROLLUPS} ({KEY}, {MEASURES}, is_merged)
                        SELECT {KEY}, {", ".join(f"sum({name})" for name in OF_TURN)}, true
                        FROM gone GROUP BY {KEY}
                        HAVING sum(requests + priced + unpriced_calls) <> 0)
                    SELECT count(*) FROM gone WHERE NOT is_merged""",
                [MERGED_AT_ONCE],
            )
            if cursor.fetchone()[0] < MERGED_AT_ONCE:
                return
