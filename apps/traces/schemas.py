from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Generic, Literal, Self, TypeVar
from uuid import UUID

from django.conf import settings
from django.utils import timezone
from pydantic import Field, Json

from apps.accounts.actors import Actor
from apps.accounts.api_access import WorkspaceScope
from apps.core.api import Input, Listed, Paged, Paging, Schema, invalid, reading
from apps.core.text import as_text, storable
from apps.traces.conditions import METADATA, MOST_CONDITIONS, WORKFLOW, Condition, check_on
from apps.traces.conventions import messages
from apps.traces.figures import Figures
from apps.traces.filters import LONGEST_QUERY, TraceFilter
from apps.traces.models import Call, Label, Session, Summary, Turn
from apps.traces.periods import DAY, Period, read_time
from apps.traces.reach import Reach
from apps.traces.selectors import without_blanks
from apps.traces.spans import Span, hex_id
from apps.traces.walks import Step

T = TypeVar("T")


class ConditionIn(Input):
    field: str
    operator: Literal["eq", "ne", "gte", "lte", "gt", "lt"] = "eq"
    value: str | int | float | bool


class PeriodQuery(Schema):
    since: str | None = Field(None, alias="from", description="ISO 8601; UTC unless it has a zone")
    until: str | None = Field(None, alias="to", description="A bare date includes that day")

    def ends(self) -> tuple[datetime | None, datetime | None]:
        with timezone.override("UTC"), reading("from"):
            since = read_time(self.since) if self.since else None
        with timezone.override("UTC"), reading("to"):
            until = read_time(self.until, is_end=True) if self.until else None
        if since and until and until < since:
            raise invalid("to", "It is before `from`.")
        return since, until


class TraceQuery(PeriodQuery, WorkspaceScope):
    query: str = Field(
        "", max_length=LONGEST_QUERY, description="Words that one turn holds, or an id"
    )
    workflow: str | None = Field(None, description="Its id or name, `any` or `unclassified`")
    filters: Json[Annotated[list[ConditionIn], Field(max_length=MOST_CONDITIONS)]] | None = Field(
        None, description='JSON, such as `[{"field":"cost","operator":"gte","value":0.5}]`'
    )
    source: Literal["real", "run", "judge", "test", "all"] = "real"

    def conditions(self) -> list[Condition]:
        with reading("filters"):
            given = [
                Condition(storable(each.field), each.operator, storable(as_text(each.value)))
                for each in self.filters or ()
            ]
        return given + [Condition(WORKFLOW, "eq", name) for name in filter(None, [self.workflow])]

    def period(self) -> Period:
        since, until = self.ends()
        # A far `to` means "up to now", and must not push the range past all that is stored.
        now = timezone.now()
        until = None if until and until > now + 2 * DAY else until
        end = min(until or now, now).astimezone(UTC)
        earliest = end - timedelta(days=settings.LONGEST_TRACE_RANGE_DAYS)
        earliest = earliest.replace(minute=0, second=0, microsecond=0)  # So that rollups serve it.
        return Period(max(since or earliest, earliest), until)

    def wanted(self, actor: Actor) -> TraceFilter:
        workspaces = self.workspaces_or_own(actor)
        check_on(actor, *(each.field for each in self.conditions()))
        return TraceFilter(
            Reach.of(actor, workspaces),
            self.period(),
            self.query.strip(),
            self.conditions(),
            self.source,
        )


class TracePageQuery(TraceQuery, Paging):
    pass


class RecordQuery(TracePageQuery):
    agent_ids: Listed[str] = Field(default=[], description="An agent's id here is its name")
    workspace_ids: Listed[UUID] = []
    workspace_tag_ids: Listed[str] = Field(
        default=[], description="Workspaces have no tags here, so any given finds nothing"
    )

    def conditions(self) -> list[Condition]:
        return super().conditions() + [
            Condition("agent", "eq", storable(each)) for each in self.agent_ids
        ]

    def wanted(self, actor: Actor) -> TraceFilter:
        wanted = super().wanted(actor)
        named = [actor.workspace(each) for each in self.workspace_ids]
        if self.workspace_tag_ids:
            return replace(wanted, reach=Reach.of(actor, []))
        return replace(wanted, reach=Reach.of(actor, named)) if named else wanted


class FiguresQuery(TraceQuery):
    split: str = Field("", description="Such as agent, model, workflow or metadata.KEY")


class Window(Schema):
    since: datetime = Field(alias="from")
    until: datetime = Field(alias="to")
    written_by: datetime = Field(description="What was stored later waits for the next walk")

    @classmethod
    def of(cls, period: Period, written_by: datetime | None = None) -> Self:
        now = written_by or timezone.now()
        return cls.model_validate(
            {"from": period.since, "to": period.until or now, "writtenBy": now}
        )


class Counted(Paged[T], Generic[T]):
    total_count: int = Field(description="As of page one")
    total_count_is_capped: bool
    window: Window
    read_source: str = Field(default="primary", description="Always `primary`: there is one store")

    @classmethod
    def of(cls, step: Step[Any], items: list[T]) -> Self:
        return cls(
            items=items,
            next_cursor=step.page.next_cursor,
            total_count=step.pin.count,
            total_count_is_capped=step.pin.is_capped,
            window=Window.of(step.pin.period, step.pin.written_by),
        )


class Named(Schema):
    id: str
    name: str


class LabelOut(Schema):
    kind: str
    id: UUID = Field(validation_alias="ref")
    name: str
    value: str


class Totals(Schema):
    workspace_id: UUID
    source: str
    title: str
    agent: str | None
    user_id: str | None
    started_at: datetime
    ended_at: datetime
    duration_seconds: float = Field(description="Without the time between turns")
    calls: int
    model_calls: int
    errors: int
    input_tokens: int | None = Field(description="Includes both cache counts")
    output_tokens: int | None = Field(description="Includes reasoning")
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost_usd: float | None
    unpriced_calls: int = Field(description="Above 0, costUsd is incomplete")
    models: list[str]
    environments: list[str]
    releases: list[str]
    skills: list[str]
    tags: list[str]
    metadata: dict[str, list[str]]

    @staticmethod
    def fields_of(summary: Summary) -> dict[str, Any]:
        facets: dict[str, list[str]] = {}
        for facet in summary.facets:
            key, _, value = facet.partition("=")
            facets.setdefault(key, []).append(value)
        return {
            **vars(summary),
            **{
                f"{key}s": facets.get(key, [])
                for key in ("model", "environment", "release", "skill", "tag")
            },
            "agent": summary.agent or None,
            "user_id": summary.user_id or None,
            "duration_seconds": summary.seconds,
            "calls": summary.call_count,
            "cost_usd": summary.cost,
            "metadata": {
                k.removeprefix(METADATA): v for k, v in facets.items() if k.startswith(METADATA)
            },
        }


class SessionOut(Totals):
    id: UUID
    external_id: str | None = Field(description="The sender's own id for the session")
    turn_count: int
    workflows: list[Named] | None = Field(
        description="Null until filed, empty if none fits; the best match first"
    )
    labels: list[LabelOut]

    @classmethod
    def of(cls, session: Session, labels: list[Label]) -> Self:
        shown, is_filed = without_blanks(labels), any(each.kind == WORKFLOW for each in labels)
        workflows = [
            Named(id=str(each.ref), name=each.name) for each in shown if each.kind == WORKFLOW
        ]
        return cls(
            **cls.fields_of(session) | {"external_id": session.external_id or None},
            workflows=workflows if is_filed else None,
            labels=shown,
        )


class CallOut(Schema):
    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    kind: str
    provider: str | None
    model: str | None
    started_at: datetime
    ended_at: datetime
    error: str | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost_usd: float | None
    is_counted: bool = Field(description="False where its usage repeats that of calls beneath it")

    @staticmethod
    def fields_of(call: Call | Span, trace_id: UUID) -> dict[str, Any]:
        return {
            **{
                name: getattr(call, name)
                for name in ("name", "kind", "started_at", "ended_at", "is_counted")
            },
            **{name: getattr(call, name) or None for name in ("provider", "model", "error")},
            **{f"{name}_tokens": count for name, count in call.usage._asdict().items()},
            "trace_id": trace_id.hex,
            "span_id": hex_id(call.span_id),
            "parent_span_id": call.parent_id and hex_id(call.parent_id),
            "cost_usd": call.cost,
        }


class ModelCallOut(CallOut):
    id: str
    session_id: UUID
    agent: str | None

    @classmethod
    def of(cls, call: Call) -> Self:
        fields = cls.fields_of(call, call.turn.trace_id)
        public_id = f"{fields['trace_id']}-{fields['span_id']}"
        return cls(
            **fields, id=public_id, session_id=call.turn.session_id, agent=call.turn.agent or None
        )


class CallMessageOut(Schema):
    role: str
    text: str
    reasoning: str
    tool_calls: list[dict[str, Any]]


class CallDetail(CallOut):
    input: list[CallMessageOut]
    output: list[CallMessageOut]
    attributes: dict[str, Any]
    events: list[dict[str, Any]]

    @classmethod
    def of(cls, span: Span) -> Self:
        detail = span.detail
        return cls(
            **cls.fields_of(span, span.trace_id),
            input=messages.input_of(detail),
            output=messages.output_of(detail),
            attributes=detail["attributes"],
            events=detail.get("events", []),
        )


class TurnRow(Totals):
    trace_id: str
    session_id: UUID

    @classmethod
    def of(cls, turn: Turn, **extra: Any) -> Self:
        return cls(**cls.fields_of(turn) | {"trace_id": turn.trace_id.hex} | extra)


class TurnOut(TurnRow):
    input: str
    output: str
    passages: list[str]
    spans: list[CallDetail]


class RecordOut(TurnRow):
    id: str
    kind: Literal["root_task"]
    outcome: Literal["ok", "error"]
    feedback: list[LabelOut]


class CostFiguresOut(Schema):
    start: datetime
    group: str | None
    requests: int
    failed: int
    model_calls: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cost_usd: float | None
    unpriced_calls: int
    latency_p50_seconds: float | None
    latency_p95_seconds: float | None
    latency_p99_seconds: float | None

    @classmethod
    def of(cls, start: datetime, group: str, figures: Figures) -> Self:
        latencies = {f"latency_{p}_seconds": getattr(figures, p) for p in ("p50", "p95", "p99")}
        return cls(
            **figures._asdict(),
            **latencies,
            start=start,
            group=group or None,
            cost_usd=figures.cost,
        )


class Series(Schema):
    items: list[CostFiguresOut]
    window: Window


class FilterOptions(Schema):
    agents: list[Named]
    models: list[Named]
    users: list[Named]
    skills: list[Named]
    skill_versions: list[Named]
    environments: list[Named]
    releases: list[Named]
    tags: list[Named]
    tools: list[Named]
    workflows: list[Named]
    feedbacks: list[Named] = Field(alias="feedback")
    monitors: list[Named]
    metadata: dict[str, list[str]]


class TraceFileIn(Input):
    upload_id: UUID
    workspace_id: UUID | None = None
