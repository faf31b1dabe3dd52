from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Field, StringConstraints

from apps.accounts.api_access import WorkspaceScope
from apps.core.api import Input, Name, Paging, Schema
from apps.feedback.corrections import Correction
from apps.grading.definitions import MOST_CRITERIA, Definition
from apps.monitors.models import Result
from apps.traces.schemas import PeriodQuery

MOST_TARGETS = 50
MOST_EMAILS = 20
LONGEST_TEXT = 300
LONGEST_ADDRESS = 2000
HIGHEST_CAP = 1_000_000
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_TEXT)]
Address = Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_ADDRESS)]
Outcome = Literal["passed", "failed", "error", "skipped", "waiting"]


class TargetIn(Input):
    kind: Literal["traces", "agent", "skill", "workflow"]
    id: Text | None = Field(default=None, description="A name, or an id in this workspace")
    sample_percent: float = Field(ge=1, le=100)
    environment: Text | None = None
    tag: Text | None = None


class BindingIn(Input):
    id: UUID
    weight: float = Field(default=1, gt=0, le=1000)


class MonitorFile(Input):
    name: Name
    pass_mark: float = Field(ge=0, le=1)
    targets: list[TargetIn] = Field(min_length=1, max_length=MOST_TARGETS)
    definitions: list[Definition] = Field(default=[], max_length=MOST_CRITERIA)
    library_criteria: list[BindingIn] = Field(default=[], max_length=MOST_CRITERIA)
    judge_model: Text | None = None
    daily_cap_usd: Decimal | None = Field(default=None, gt=0, le=HIGHEST_CAP, decimal_places=12)
    webhook_url: Address | None = Field(
        default=None, repr=False, description="Left out, it stays as it is. Empty, it is removed"
    )
    emails: list[Text] = Field(default=[], max_length=MOST_EMAILS)


class MonitorIn(MonitorFile):
    workspace_id: UUID | None = None


class MonitorChange(MonitorFile):
    revision: int = Field(description="As read. A stale one gets 409")


class TargetOut(Schema):
    kind: str
    id: str | None
    name: str | None
    sample_percent: float
    environment: str | None
    tag: str | None


class BindingOut(Schema):
    id: UUID
    name: str
    weight: float


class MonitorOut(Schema):
    id: UUID
    workspace_id: UUID
    name: str
    revision: int
    state: Literal["on", "paused", "archived"]
    problem: str | None = Field(description="Why nothing can be graded just now")
    is_alerting: bool
    pass_mark: float
    targets: list[TargetOut]
    definitions: list[dict[str, Any]]
    library_criteria: list[BindingOut]
    judge_model: str | None
    daily_cap_usd: float | None
    webhook_host: str | None
    emails: list[str]
    created_at: datetime
    path: str


class MonitorQuery(WorkspaceScope):
    workflow: str | None = Field(None, description="Its id or name")


class GradeQuery(PeriodQuery, Paging):
    outcome: Outcome | None = None


class CriterionRate(Schema):
    name: str
    passed: int
    failed: int
    errors: int
    pass_rate: float | None
    score: float | None


class JudgeCorrection(Correction):
    name: str
    fingerprint: str
    calibration_id: UUID


class AlertOut(Schema):
    id: UUID
    kind: str
    created_at: datetime
    baseline_rate: float
    rate: float
    sessions: int
    undelivered: list[str]
    problem: str


class MonitorResultsOut(Schema):
    monitor_id: UUID
    name: str
    graded: int = Field(description="Passed and failed")
    passed: int
    failed: int
    errors: int
    skipped: int
    waiting: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    corrected: list[JudgeCorrection] = Field(description="One for each calibrated judge")
    cost_usd: float | None
    unpriced_calls: int
    criteria: list[CriterionRate]
    is_alerting: bool
    alerts: list[AlertOut] = Field(description="The latest, newest first")
    problem: str | None


class GradedRequestOut(Schema):
    trace_id: str
    session_id: UUID
    started_at: datetime
    outcome: str
    score: float | None
    grades: list[dict[str, Any]]
    cost_usd: float | None

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(
            trace_id=result.turn.trace_id.hex,
            session_id=result.turn.session_id,
            started_at=result.at,
            outcome=result.state,
            score=result.score,
            grades=result.grades or [],
            cost_usd=result.cost,
        )


class MonitorTrialOut(Schema):
    requests: list[GradedRequestOut]
    requests_a_day: float
    cost_a_request_usd: float | None
    cost_a_day_usd: float | None


class BackfillIn(Input):
    since: str = Field(alias="from", description="ISO 8601; UTC unless it has a zone")
    dry_run: bool = Field(default=False, description="Only count them")


class BackfillOut(Schema):
    requests: int
    estimated_cost_usd: float | None
    is_queued: bool
