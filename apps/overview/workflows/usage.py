"""How much each workflow is used, what it costs and how well it goes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import Count, Max

from apps.core.keeping import kept_briefly
from apps.core.spreadsheets import csv_chunks
from apps.core.subqueries import select_from, sql_of
from apps.feedback.models import Feedback
from apps.traces.conditions import NO_WORKFLOW, WORKFLOW, Condition
from apps.traces.facts import JOIN_WORKFLOWS
from apps.traces.filters import TraceFilter
from apps.traces.models import UNCLASSIFIED, Label
from apps.traces.periods import Period
from apps.workflows.models import Taxonomy, Workflow

LIKED, DISLIKED = ("yes", "high"), ("no", "low")
# The columns of the table, of its file and of the API, by their headings.
FIGURES = {
    "chats": "Chats",
    "share": "Share",
    "change": "Trend",
    "cost": "Cost",
    "cost_per_chat": "Cost per chat",
    "error_rate": "Errors",
    "satisfaction": "Satisfaction",
    "monitor_failure_rate": "Monitor failures",
}
SPARK_WIDTH, SPARK_HEIGHT = 80, 18
IN_ALL = "SELECT {workflow}, count(*) FROM {source} GROUP BY 1"
BY_BUCKET = """
    SELECT {workflow}, greatest(width_bucket(started_at, %s::timestamptz[]), 1) - 1, count(*),
        sum(cost), count(cost), count(*) FILTER (WHERE errors > 0), sum(unpriced_calls)
    FROM {source} GROUP BY 1, 2"""
MARKS = f"""
    SELECT {{workflow}}, mark.kind, mark.value, count(*)
    FROM {{source}} JOIN {Label._meta.db_table} mark ON mark.session_id = chat.id
    WHERE mark.kind IN ('{Label.Kind.FEEDBACK}', '{Label.Kind.MONITOR}') GROUP BY 1, 2, 3"""


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole else None


@dataclass
class Usage:
    """A chat counts whole under each of its workflows."""

    id: UUID
    name: str
    all_chats: int
    chats_over_time: list[int]
    cost_over_time: list[Decimal | None]
    chats_before: int = 0
    with_errors: int = 0
    priced: int = 0
    unpriced_calls: int = 0
    marks: dict[tuple[str, str], int] = field(default_factory=lambda: defaultdict(int))

    @property
    def is_workflow(self) -> bool:
        return self.id != UNCLASSIFIED

    @property
    def chats(self) -> int:
        return sum(self.chats_over_time)

    @property
    def share(self) -> float | None:
        return _rate(self.chats, self.all_chats)

    @property
    def change(self) -> float | None:
        return _rate(self.chats - self.chats_before, self.chats_before)

    @property
    def cost(self) -> Decimal | None:
        return sum(filter(None, self.cost_over_time), Decimal(0)) if self.priced else None

    @property
    def cost_per_chat(self) -> Decimal | None:
        """Of the chats with a known cost."""
        return None if self.cost is None else round(self.cost / self.priced, 10)

    @property
    def error_rate(self) -> float | None:
        return _rate(self.with_errors, self.chats)

    def _marked(self, kind: str, *values: str) -> int:
        return sum(self.marks[kind, value] for value in values)

    @property
    def rated(self) -> int:
        return self._marked(Label.Kind.FEEDBACK, *LIKED, *DISLIKED)

    @property
    def satisfaction(self) -> float | None:
        return _rate(self._marked(Label.Kind.FEEDBACK, *LIKED), self.rated)

    @property
    def graded(self) -> int:
        return self._marked(Label.Kind.MONITOR, "pass", "fail")

    @property
    def monitor_failure_rate(self) -> float | None:
        return _rate(self._marked(Label.Kind.MONITOR, "fail"), self.graded)

    @property
    def sparkline(self) -> str:
        """The points of an SVG polyline."""
        counts = self.chats_over_time
        across, up = SPARK_WIDTH / max(len(counts) - 1, 1), SPARK_HEIGHT / (max(counts) or 1)
        return " ".join(
            f"{place * across:.1f},{SPARK_HEIGHT - count * up:.1f}"
            for place, count in enumerate(counts)
        )


def narrowed(wanted: TraceFilter, workflow_id: UUID) -> TraceFilter:
    others = [each for each in wanted.conditions if each.field != WORKFLOW]
    return replace(wanted, conditions=[*others, Condition(WORKFLOW, "eq", str(workflow_id))])


def usage_of(wanted: TraceFilter, workflows: Iterable[Workflow]) -> list[Usage]:
    """A row for each, and a last one for the chats that are in no workflow."""
    names = {each.id: each.name for each in workflows} | {UNCLASSIFIED: NO_WORKFLOW}
    return _usage(wanted, names, None)


def usage_of_one(wanted: TraceFilter, workflow: Workflow) -> Usage:
    return _usage(wanted, {workflow.id: workflow.name}, workflow.id)[0]


def _usage(wanted: TraceFilter, names: dict[UUID, str], only: UUID | None) -> list[Usage]:
    starts = wanted.period.starts
    state = (sql_of(wanted.sessions()), starts, only, _done_by_people(wanted))
    all_chats, now, before, marks = kept_briefly(("usage", state), lambda: _count(wanted, only))
    rows = {
        id: Usage(id, name, all_chats, [0] * len(starts), [None] * len(starts))
        for id, name in names.items()
    }

    def named(found: list[Any]) -> Iterator[tuple[Usage, list[Any]]]:
        return ((rows[id], rest) for id, *rest in found if id in rows)

    for row, (place, chats, cost, priced, with_errors, unpriced_calls) in named(now):
        row.chats_over_time[place], row.cost_over_time[place] = chats, cost
        row.priced += priced
        row.with_errors += with_errors
        row.unpriced_calls += unpriced_calls
    for row, (chats,) in named(before):
        row.chats_before = chats
    for row, (kind, value, count) in named(marks):
        row.marks[kind, value] = count
    return list(rows.values())


def _done_by_people(wanted: TraceFilter) -> object:
    """It changes with a workflow, a decision, a walk's end and feedback from the dashboard."""
    taxonomies = Taxonomy.objects.filter(workspace__in=wanted.workspaces).order_by("pk")
    given = Feedback.objects.within(wanted.workspaces).filter(author__isnull=False)
    return (
        list(taxonomies.values_list("version", "applied_version")),
        given.aggregate(count=Count("*"), last=Max("updated_at")),
    )


def _count(wanted: TraceFilter, only: UUID | None) -> tuple[int, list[Any], list[Any], list[Any]]:
    """All chats. Then by workflow: its chats by bucket, in the period before, and their marks."""
    its = narrowed(wanted, only) if only else wanted
    workflow = f"'{only}'::uuid" if only else f"coalesce(w.ref, '{UNCLASSIFIED}')"
    source = "result chat " + ("" if only else JOIN_WORKFLOWS.format(session="chat.id"))

    def by_workflow(period: Period, query: str, *values: object) -> list[Any]:
        chats = replace(its, period=period).sessions()
        rows = chats.values("id", "started_at", "cost", "errors", "unpriced_calls")
        return select_from(rows, query.format(workflow=workflow, source=source), *values)

    return (
        wanted.sessions().count(),
        by_workflow(its.period, BY_BUCKET, its.period.starts),
        by_workflow(its.period.previous(), IN_ALL),
        by_workflow(its.period, MARKS),
    )


def in_order(rows: Iterable[Usage], sort: str) -> list[Usage]:
    """By a figure or `name`, descending after a minus. Unknown figures come last either way."""
    key, is_descending = sort.removeprefix("-"), sort.startswith("-")
    rows = sorted(rows, key=lambda row: row.name.lower())
    if key != "name":
        rows.sort(key=lambda row: getattr(row, key) or 0, reverse=is_descending)
    elif is_descending:
        rows.reverse()
    return sorted(rows, key=lambda row: (not row.is_workflow, getattr(row, key) is None))


def as_csv(rows: Iterable[Usage]) -> Iterator[str]:
    columns = ("name", *FIGURES, "chats_before", "unpriced_calls", "rated", "graded")
    values = ([getattr(row, name) for name in columns] for row in rows)
    return csv_chunks(
        [f"{name}_usd" if name.startswith("cost") else name for name in columns],
        ([round(each, 4) if isinstance(each, float) else each for each in row] for row in values),
    )
