"""Spend, tokens, errors and latency of the turns that a filter picks, over time and by group."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import Min, Q

from apps.traces import latency, rollups
from apps.traces.conditions import FACETS, METADATA, NO_WORKFLOW, TURN_COLUMNS, WORKFLOW
from apps.traces.filters import TraceFilter
from apps.traces.models import UNCLASSIFIED, Label
from apps.traces.selectors import recent_facets

SPLITS = [*(name for name in FACETS if name != "tool"), WORKFLOW]
SUMS = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in rollups.OF_TURN)
EVERY_CELL = "SELECT * FROM cells"
COSTLIEST = "WHERE grp <> '' GROUP BY grp ORDER BY sum(cost) DESC, sum(requests) DESC, grp"
DRAWN_GROUPS = 7
MOST_MARKS = 8
# A row `w` for each workflow of a session, or one of nulls if it is in none.
JOIN_WORKFLOWS = f"""LEFT JOIN {Label._meta.db_table} w
    ON w.session_id = {{session}} AND w.kind = '{WORKFLOW}' AND w.ref <> '{UNCLASSIFIED}'"""


class Figures(NamedTuple):
    requests: int = 0
    failed: int = 0
    model_calls: int = 0
    priced: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    known_cost: Decimal = Decimal(0)
    latencies: latency.Histogram = latency.Histogram()

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Figures":
        *counts, cost, latencies = row
        return cls._make([*map(int, counts), cost, latency.histogram(latencies)])

    @classmethod
    def sum(cls, parts: Iterable["Figures"]) -> "Figures":
        return cls._make(reduce(operator.add, each) for each in zip(cls(), *parts, strict=True))

    def less(self, parts: Iterable["Figures"]) -> "Figures":
        return Figures(*map(operator.sub, self, self.sum(parts)))

    @property
    def is_empty(self) -> bool:
        return not (self.requests or self.priced or self.unpriced_calls)

    @property
    def cost(self) -> Decimal | None:
        return self.known_cost if self.priced else None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cache_share(self) -> float | None:
        return self.cache_read_tokens / self.input_tokens if self.input_tokens else None

    @property
    def error_rate(self) -> float | None:
        return self.failed / self.requests if self.requests else None

    @property
    def p50(self) -> float | None:
        return latency.percentile(self.latencies, 0.5)

    @property
    def p95(self) -> float | None:
        return latency.percentile(self.latencies, 0.95)

    @property
    def p99(self) -> float | None:
        return latency.percentile(self.latencies, 0.99)


class Breakdown(NamedTuple):
    whole: list[Figures]  # By bucket.
    groups: dict[
        str, Figures
    ]  # The costliest first. A turn with no value for the split is in none.
    drawn: dict[str, list[Figures]]  # The first few groups, by bucket.


@dataclass
class Report:
    """Reads the rollups where they hold the answer, and else the turns."""

    wanted: TraceFilter
    split: str = ""

    def __post_init__(self) -> None:
        self.wanted = replace(self.wanted, reads_all=True)
        if self.split and not (self.split in SPLITS or self.split.startswith(METADATA)):
            raise ValidationError(f"Split by one of {', '.join(SPLITS)} or {METADATA}KEY.")

    @property
    def counts_calls(self) -> bool:
        """For a model, a request is one call to it, and the rest of the turn is left out."""
        return self.split == "model" or bool(self.wanted.values_of("model"))

    @property
    def overlaps(self) -> bool:
        return self.split in ("tag", WORKFLOW)

    def total(self) -> Figures:
        return Figures.sum(self.over_time())

    def over_time(self) -> list[Figures]:
        return self._by_bucket((bucket, each) for bucket, _, each in self._select(EVERY_CELL, ""))

    def breakdown(self, limit: int) -> Breakdown:
        """In one pass, since it may have to read every turn of the period."""
        if not self.split:
            return Breakdown(self.over_time(), {}, {})
        reads_turns = not self._from_rollups(self.split)
        ranked = f"SELECT NULL::int AS bucket, grp, {SUMS} FROM cells {COSTLIEST} LIMIT"
        rows = self._select(
            f"""({ranked} {limit})
                UNION ALL SELECT bucket, NULL, {SUMS} FROM cells GROUP BY 1
                UNION ALL SELECT * FROM cells
                    WHERE grp IN (SELECT grp FROM ({ranked} {DRAWN_GROUPS}) drawn)""",
            self.split,
            only=self._costliest(limit) if reads_turns else None,
        )
        totals = [(name, each) for bucket, name, each in rows if bucket is None]
        totals.sort(key=lambda pair: (-pair[1].known_cost, -pair[1].requests, pair[0]))
        groups = {name: each for name, each in totals if not each.is_empty}

        def series(group: str | None) -> list[Figures]:
            cells = ((bucket, each) for bucket, name, each in rows if name == group)
            return self._by_bucket(cell for cell in cells if cell[0] is not None)

        # Cells add up to the whole, unless they overlap or are rollups of one dimension.
        is_whole = reads_turns and not self.overlaps
        drawn = {name: series(name) for name in list(groups)[:DRAWN_GROUPS]}
        return Breakdown(series(None) if is_whole else self.over_time(), groups, drawn)

    def _costliest(self, limit: int) -> list[str] | None:
        """Only where there may be so many groups that it is worth a pass to leave most out."""
        if len(recent_facets(self.wanted).get(self.split, ())) <= limit:
            return None
        source, parameters = self._source(self.split)
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT grp FROM ({source}) facts {COSTLIEST} LIMIT {limit}", parameters
            )
            return [row[0] for row in cursor.fetchall()]

    def _by_bucket(self, cells: Iterable[tuple[int, Figures]]) -> list[Figures]:
        found = dict(cells)
        return [found.get(bucket, Figures()) for bucket in range(len(self.wanted.period.starts))]

    def table(self) -> list[tuple[int, str, Figures]]:
        """Every bucket and group. What has no value for the split comes under an empty name."""
        cells = [cell for cell in self._select(EVERY_CELL, self.split) if cell[1] or not self.split]
        if self.split and not self.overlaps:
            rest = self.over_time()
            for bucket, _, figures in cells:
                rest[bucket] = rest[bucket].less([figures])
            cells += [(bucket, "", figures) for bucket, figures in enumerate(rest)]
        return sorted(cell for cell in cells if not cell[2].is_empty)

    def _select(
        self, rows: str, split: str, only: list[str] | None = None
    ) -> list[tuple[int, str, Figures]]:
        """`rows` reads `cells`: sums by bucket and group. Groups beyond `only` lose their name."""
        source, parameters = self._source(split)
        group = "grp" if only is None else "CASE WHEN grp = ANY(%s::text[]) THEN grp ELSE '' END"
        with connection.cursor() as cursor:
            # The planner expects a bucket for every turn, and would sort them all.
            cursor.execute(
                f"""SET LOCAL enable_sort = off; WITH cells AS (
                        SELECT width_bucket(at, %s::timestamptz[]) - 1 AS bucket, {group} AS grp,
                            {SUMS}
                        FROM ({source}) facts GROUP BY 1, 2)
                    SELECT bucket, grp, {rollups.MEASURES}::text FROM ({rows}) found""",
                [self.wanted.period.starts, *([] if only is None else [only]), *parameters],
            )
            cursor.nextset()
            found = cursor.fetchall()
        return [(row[0], row[1], Figures.of(row[2:])) for row in found]

    def _source(self, split: str) -> tuple[str, Sequence[Any]]:
        return self._from_rollups(split) or self._from_turns(split)

    def _from_rollups(self, split: str) -> tuple[str, Sequence[Any]] | None:
        wanted = self.wanted
        fields = {split, "model" * self.counts_calls, *(each.field for each in wanted.conditions)}
        dimension, *others = fields - {"", *rollups.COLUMNS} or {""}
        values = wanted.values_of(dimension)
        if (
            others
            or wanted.query
            or not wanted.reach.is_whole
            or not wanted.period.fits_rollups
            or dimension not in ("", *rollups.DIMENSIONS)
            or any(each.operator != "eq" for each in wanted.conditions)
            or (dimension == "tag" and values and (split == "tag" or len(values) > 1))
        ):
            return None
        chosen = {"value": values, **{name: wanted.values_of(name) for name in rollups.COLUMNS}}
        rows = wanted.rollups(dimension).filter(**{f"{k}__in": v for k, v in chosen.items() if v})
        group = "''::text" if not split else split if split in rollups.COLUMNS else "value"
        source, parameters = rows.query.sql_with_params()
        return f"SELECT {group} AS grp, * FROM ({source}) rollups", parameters

    def _from_turns(self, split: str) -> tuple[str, Sequence[Any]]:
        turns, inner = self.wanted.turns().query.sql_with_params()
        group, joined, parameters = "''::text", "", list(inner)
        if split == "model":
            group = "c.model"
        elif split in TURN_COLUMNS:
            group = f"t.{TURN_COLUMNS[split]}"
        elif split == WORKFLOW:
            group = f"coalesce(w.name, '{NO_WORKFLOW}')"
            joined = JOIN_WORKFLOWS.format(session="t.session_id")
        elif split == "tag":
            group, joined = "tag", f"CROSS JOIN LATERAL ({rollups.TAGS}) tags"
        elif split:
            # A turn counts under only the first value of a metadata key, found by bisection.
            first = 't.facets[width_bucket(key COLLATE "C", t.facets) + 1]'
            group = f"CASE WHEN starts_with({first}, key) THEN substr({first}, length(key) + 1) END"
            joined = "CROSS JOIN (SELECT %s::text AS key) metadata"
            parameters.append(f"{split}=")
        if self.counts_calls:
            joined += f" {rollups.JOIN_CALLS}"
        if models := self.wanted.values_of("model"):
            joined += " AND c.model = ANY(%s)"
            parameters.append(models)
        measures = rollups.OF_CALL if self.counts_calls else rollups.OF_TURN
        columns = ", ".join(f"{sql} AS {name}" for name, sql in measures.items())
        select = f"SELECT t.started_at AS at, coalesce({group}, '') AS grp, {columns}"
        return f"{select} FROM ({turns}) t {joined}", parameters


def releases(wanted: TraceFilter) -> list[tuple[str, datetime]]:
    """The latest releases that were first seen in the period."""
    if not wanted.reach.is_whole:
        return []
    here = Q(environment__in=names) if (names := wanted.values_of("environment")) else Q()
    earlier = rollups.before(wanted.period.since)
    seen = earlier.filter(wanted.scope, here, dimension="release").values("value")
    new = wanted.rollups("release").filter(here).exclude(value__in=seen)
    firsts = new.values_list("value").annotate(first=Min("at"))
    return list(firsts.order_by("-first", "value")[:MOST_MARKS])
