"""The shape of a run's results, for pages and the API alike."""

from uuid import UUID

from pydantic import Field

from apps.core.api import Schema
from apps.grading.statistics.comparison import Finding

Interval = tuple[float, float]


class Counts(Schema):
    passed: int
    failed: int
    agent_errors: int
    judge_errors: int
    not_run: int
    pass_rate: float | None
    score: float | None

    @property
    def graded(self) -> int:
        return self.passed + self.failed + self.agent_errors

    @property
    def total(self) -> int:
        return self.graded + self.judge_errors + self.not_run


class CellResult(Counts):
    id: UUID
    label: str
    repeat: int


class CriterionResult(Schema):
    name: str
    passed: int
    failed: int
    errors: int
    pass_rate: float | None


class ValueResult(Counts):
    label: str
    tasks: int
    interval: Interval | None
    score_interval: Interval | None
    pass_hat_k: list[float | None]
    pass_at_k: list[float | None]
    cost_usd: float | None
    judge_cost_usd: float | None
    unpriced_calls: int
    median_seconds: float | None
    criteria: list[CriterionResult]


class ComparisonResult(Schema):
    baseline: str
    candidate: str
    tasks: int
    improved: int
    regressed: int
    difference: float | None
    interval: Interval | None
    p_value: float
    verdict: Finding
    score_difference: float | None
    score_interval: Interval | None


class Gate(Schema):
    passed: bool
    reasons: list[str]


class Summary(Schema):
    cells: list[CellResult]
    values: list[ValueResult]
    comparisons: list[ComparisonResult]
    gate: Gate | None
    cost_usd: float | None
    judge_cost_usd: float | None
    unpriced_calls: int
    flaky_tasks: int
    failed_tasks: int
    error_tasks: int
    overruled: int = Field(default=0, description="Grades that a person overruled")
