"""The shape of a run's results, for pages and the API alike."""

from uuid import UUID

from pydantic import Field

from apps.core.api import Schema
from apps.grading.statistics.comparison import Finding

Interval = tuple[float, float]
RELATIONS = {
    "better": "is better than",
    "worse": "is worse than",
    "undecided": "can't be told from",
    "incomplete": "can't yet be judged against",
}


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


class RunName(Schema):
    id: UUID
    name: str


class ComparisonResult(Schema):
    baseline: str
    candidate: str
    baseline_run: RunName | None = Field(default=None, description="Null within one run")
    tasks: int
    improved: int
    regressed: int
    difference: float | None
    interval: Interval | None
    p_value: float
    verdict: Finding
    score_difference: float | None
    score_interval: Interval | None

    @property
    def against(self) -> str:
        return (
            f"{self.baseline} in {self.baseline_run.name}" if self.baseline_run else self.baseline
        )

    @property
    def claim(self) -> str:
        return f"{self.candidate} {RELATIONS[self.verdict]} {self.against}"


class Check(Schema):
    name: str
    passed: bool
    detail: str
    task_count: int = Field(default=0, description="The tasks that it found broken")
    task_numbers: list[int] = Field(default=[], description="Of the first 100 of them")


class Gate(Schema):
    passed: bool
    reasons: list[str]
    checks: list[Check] = []


class Summary(Schema):
    cells: list[CellResult]
    values: list[ValueResult]
    comparisons: list[ComparisonResult] = Field(description="Those with a baseline run come last")
    gate: Gate | None = Field(description="Null until the run ends, or with nothing to meet")
    cost_usd: float | None
    judge_cost_usd: float | None
    unpriced_calls: int
    flaky_tasks: int
    failed_tasks: int
    error_tasks: int
    suspect_tasks: int = 0
    overruled: int = Field(default=0, description="Grades that a person overruled")

    @property
    def own_comparisons(self) -> list[ComparisonResult]:
        return [each for each in self.comparisons if not each.baseline_run]

    @property
    def baseline_comparisons(self) -> list[ComparisonResult]:
        return [each for each in self.comparisons if each.baseline_run]
