"""Spend, tokens, errors and latency of the turns that a filter picks, over time and by group."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, reduce
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import connection

from apps.core.subqueries import Sql
from apps.traces import facts, latency, rollups
from apps.traces.conditions import FACETS, METADATA, WORKFLOW
from apps.traces.filters import TraceFilter
from apps.traces.selectors import recent_facets

SPLITS = [*(name for name in FACETS if name != "tool"), WORKFLOW]
SUMS = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in rollups.OF_TURN)
# `latency` reads a histogram from its digits.
AS_READ = rollups.MEASURES.replace("latencies", "latencies::text")
EVERY_CELL = "SELECT * FROM cells"
COSTLIEST = "WHERE grp <> '' GROUP BY grp ORDER BY sum(cost) DESC, sum(requests) DESC, grp"
DRAWN_GROUPS = 7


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
    # The costliest first. A turn with no value for the split is in none.
    groups: dict[str, Figures]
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
        """Whether one turn can count in several groups."""
        return self.split in ("tag", WORKFLOW)

    @cached_property
    def facets(self) -> dict[str, list[str]]:
        return recent_facets(self.wanted)

    def total(self) -> Figures:
        return Figures.sum(self.over_time())

    def over_time(self) -> list[Figures]:
        cells = self._select(EVERY_CELL, self._facts(""))
        return self._by_bucket((bucket, each) for bucket, _, each in cells)

    def breakdown(self, limit: int) -> Breakdown:
        """In one pass, since it may have to read every turn of the period."""
        if not self.split:
            return Breakdown(self.over_time(), {}, {})
        rolled_up = self._from_rollups(self.split)
        source = rolled_up or self._from_turns(self.split)
        ranked = f"SELECT NULL::int AS bucket, grp, {SUMS} FROM cells {COSTLIEST} LIMIT"
        # Three kinds of row: a group's total has no bucket, and a bucket's total has no group.
        rows = self._select(
            f"""({ranked} {limit})
                UNION ALL SELECT bucket, NULL, {SUMS} FROM cells GROUP BY 1
                UNION ALL SELECT * FROM cells
                    WHERE grp IN (SELECT grp FROM ({ranked} {DRAWN_GROUPS}) drawn)""",
            source,
            only=None if rolled_up else self._costliest(source, limit),
        )
        totals = [(name, each) for bucket, name, each in rows if bucket is None]
        totals.sort(key=lambda pair: (-pair[1].known_cost, -pair[1].requests, pair[0]))
        groups = {name: each for name, each in totals if not each.is_empty}

        def series(group: str | None) -> list[Figures]:
            return self._by_bucket(
                (bucket, each)
                for bucket, name, each in rows
                if name == group and bucket is not None
            )

        # Cells add up to the whole, unless they overlap or are rollups of one dimension.
        is_whole = not (rolled_up or self.overlaps)
        drawn = {name: series(name) for name in list(groups)[:DRAWN_GROUPS]}
        return Breakdown(series(None) if is_whole else self.over_time(), groups, drawn)

    def _costliest(self, source: Sql, limit: int) -> list[str] | None:
        """Only where there may be so many groups that it is worth a pass to leave most out."""
        if len(self.facets.get(self.split, ())) <= limit:
            return None
        ranked = f"SELECT grp FROM ({source.text}) facts {COSTLIEST} LIMIT {limit}"
        return [name for (name,) in _summed(ranked, source.parameters)]

    def _by_bucket(self, cells: Iterable[tuple[int, Figures]]) -> list[Figures]:
        found = dict(cells)
        return [found.get(bucket, Figures()) for bucket in range(len(self.wanted.period.starts))]

    def table(self) -> list[tuple[int, str, Figures]]:
        """Every bucket and group. What has no value for the split comes under an empty name."""
        found = self._select(EVERY_CELL, self._facts(self.split))
        cells = [(bucket, name, each) for bucket, name, each in found if name or not self.split]
        if self.split and not self.overlaps:
            rest = self.over_time()
            for bucket, _, figures in cells:
                rest[bucket] = rest[bucket].less([figures])
            cells += [(bucket, "", figures) for bucket, figures in enumerate(rest)]
        return sorted((bucket, name, each) for bucket, name, each in cells if not each.is_empty)

    def _select(
        self, rows: str, source: Sql, only: list[str] | None = None
    ) -> list[tuple[int, str, Figures]]:
        """`rows` reads `cells`: sums by bucket and group. Groups beyond `only` lose their name."""
        group = "grp" if only is None else "CASE WHEN grp = ANY(%s::text[]) THEN grp ELSE '' END"
        found = _summed(
            f"""WITH cells AS (
                    SELECT width_bucket(at, %s::timestamptz[]) - 1 AS bucket, {group} AS grp, {SUMS}
                    FROM ({source.text}) facts GROUP BY 1, 2)
                SELECT bucket, grp, {AS_READ} FROM ({rows}) found""",
            [self.wanted.period.starts, *([] if only is None else [only]), *source.parameters],
        )
        return [(bucket, name, Figures.of(sums)) for bucket, name, *sums in found]

    def _from_rollups(self, split: str) -> Sql | None:
        return facts.from_rollups(self.wanted, split, counts_calls=self.counts_calls)

    def _from_turns(self, split: str) -> Sql:
        return facts.from_turns(self.wanted, split, counts_calls=self.counts_calls)

    def _facts(self, split: str) -> Sql:
        return self._from_rollups(split) or self._from_turns(split)


def _summed(statement: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The planner expects a sum for every turn, so it would sort them all, and on one core."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"SET LOCAL enable_sort = off; SET LOCAL parallel_tuple_cost = 0; {statement}",
            parameters,
        )
        cursor.set_result(-1)
        return list(cursor.fetchall())
