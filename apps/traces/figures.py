"""Spend, tokens, errors and latency of the turns that a filter picks, over time and by group."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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

SPLITS = [*(name for name in FACETS if name != "tool"), WORKFLOW]
SUMS = ", ".join(f"coalesce(sum({name}), 0)" for name in rollups.OF_TURN) + "::text"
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


@dataclass
class Report:
    """Reads the rollups where they hold the answer, and else the turns."""

    wanted: TraceFilter
    split: str = ""

    def __post_init__(self) -> None:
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
        return Figures.of(self._select(SUMS, "", split="")[0])

    def groups(self, limit: int) -> dict[str, Figures]:
        """The costliest first. Turns with no value for the split are in no group."""
        order = "sum(cost) DESC, sum(requests) DESC, 1"
        rest = f"WHERE grp <> '' GROUP BY 1 ORDER BY {order} LIMIT {limit}"
        found = {
            row[0]: Figures.of(row[1:]) for row in self._select(f"grp, {SUMS}", rest, self.split)
        }
        return {name: figures for name, figures in found.items() if not figures.is_empty}

    def over_time(self) -> list[Figures]:
        series = [Figures()] * len(self.wanted.period.starts)
        for bucket, _, figures in self.cells(split=""):
            series[bucket] = figures
        return series

    def groups_over_time(self, names: Sequence[str]) -> dict[str, list[Figures]]:
        series = {name: [Figures()] * len(self.wanted.period.starts) for name in names}
        for bucket, name, figures in self.cells(self.split, names):
            series[name][bucket] = figures
        return series

    def table(self) -> list[tuple[int, str, Figures]]:
        """Every bucket and group. What has no value for the split comes under an empty name."""
        cells = [cell for cell in self.cells(self.split) if cell[1] or not self.split]
        if self.split and not self.overlaps:
            rest = self.over_time()
            for bucket, _, figures in cells:
                rest[bucket] = rest[bucket].less([figures])
            cells += [(bucket, "", figures) for bucket, figures in enumerate(rest)]
        return sorted(cell for cell in cells if not cell[2].is_empty)

    def cells(
        self, split: str, names: Sequence[str] | None = None
    ) -> Iterator[tuple[int, str, Figures]]:
        only = "" if names is None else "WHERE grp = ANY(%s::text[])"
        rows = self._select(
            f"width_bucket(at, %s::timestamptz[]) - 1, grp, {SUMS}",
            f"{only} GROUP BY 1, 2 ORDER BY 1, 2",
            split,
            before=[self.wanted.period.starts],
            after=[] if names is None else [list(names)],
        )
        return ((row[0], row[1], Figures.of(row[2:])) for row in rows)

    def _select(
        self,
        columns: str,
        rest: str,
        split: str,
        before: Sequence[Any] = (),
        after: Sequence[Any] = (),
    ) -> list[Any]:
        source, parameters = self._from_rollups(split) or self._from_turns(split)
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT {columns} FROM ({source}) facts {rest}", [*before, *parameters, *after]
            )
            return list(cursor.fetchall())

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
        elif split:
            # A turn counts under each of its tags, but under only one value of a metadata key.
            value = "substr(facet, strpos(facet, '=') + 1)"
            group, value = "found.value", value if self.overlaps else f"min({value})"
            joined = f""" CROSS JOIN LATERAL (SELECT {value} AS value
                FROM unnest(t.facets) facet WHERE starts_with(facet, %s)) found"""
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
