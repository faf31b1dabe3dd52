"""A scorecard's ratings and results, as the API gives them."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Self
from uuid import UUID

from pydantic import Field

from apps.accounts.api_access import WorkspaceScope
from apps.core.api import Paging, Schema
from apps.feedback import results
from apps.feedback.distributions import Distribution
from apps.feedback.models import Rating
from apps.feedback.questions import Question


class RatingQuery(WorkspaceScope):
    queue: UUID | None = Field(default=None, alias="queueId")
    skill_version: str = Field(default="", description="Such as `refunds 7`")
    workflow: str = Field(default="", description="Its id or name")
    period: str = Field(default="", description="24h, 7d, 30d, 90d or all")
    since: str = Field(default="", alias="from", description="Of when the answer was given")
    to: str = Field(default="", description="A bare date includes that day")


class RatingPageQuery(RatingQuery, Paging):
    pass


class RatingOut(Schema):
    id: UUID
    workspace_id: UUID
    version: int
    reviewer_id: UUID | None
    queue_id: UUID | None
    trace_id: str | None
    session_id: UUID | None
    run_id: UUID | None
    task_id: UUID | None
    answers: dict[str, Any] = Field(description="By question key. Options count from 0")
    answers_in_words: dict[str, str]
    score: float | None
    skill_version: str
    answered_at: datetime
    submitted_at: datetime | None
    is_random: bool
    is_revised: bool
    is_counted: bool = Field(description="False once its reviewer has rated the answer again")

    @classmethod
    def of(cls, rating: Rating, *, is_counted: bool) -> Self:
        turn, attempt = rating.turn, rating.attempt
        derived: dict[str, Any] = {
            "version": rating.version.number,
            "trace_id": turn and turn.trace_id.hex,
            "session_id": turn.session_id if turn else attempt and attempt.session_id,
            "run_id": attempt and attempt.run_id,
            "task_id": attempt and attempt.revision.task_id,
            "answers_in_words": rating.words,
            "is_counted": is_counted,
        }
        stored = {name: getattr(rating, name) for name in cls.model_fields.keys() - derived.keys()}
        return cls(**stored, **derived)


class ScoreOut(Schema):
    value: float
    interval: tuple[float, float]
    answers: int


class ShareOut(Schema):
    label: str
    value: float
    interval: tuple[float, float]


class DistributionOut(Schema):
    answers: int
    shares: list[ShareOut]
    score: ScoreOut | None


class SkillVersionDistribution(DistributionOut):
    skill_version: str


class WeekDistribution(DistributionOut):
    week: date


class SkillVersionScore(ScoreOut):
    skill_version: str


class WeekScore(ScoreOut):
    week: date


class AgreementOut(Schema):
    choice: str | None
    alpha: float | None
    rated_twice: int
    reading: str


class TextOut(Schema):
    rating_id: UUID
    text: str


class QuestionResultOut(Schema):
    question: Question
    is_retired: bool
    last_version: int
    answers: int
    overall: DistributionOut | None
    by_skill_version: list[SkillVersionDistribution]
    by_week: list[WeekDistribution]
    agreement: list[AgreementOut]
    disagreements: int
    latest_texts: list[TextOut]


class ScorecardResultsOut(Schema):
    answers: int
    ratings: int
    rated_twice: int
    random_answers: int
    score: ScoreOut | None
    by_skill_version: list[SkillVersionScore]
    by_week: list[WeekScore]
    questions: list[QuestionResultOut]

    @classmethod
    def of(cls, found: results.Results) -> Self:
        names = ("answers", "ratings", "rated_twice", "random_answers", "score")
        questions = [_question(each) for each in found.questions]
        return cls.model_validate(_figures(found, names) | {"questions": questions})


def _question(result: results.QuestionResult) -> dict[str, Any]:
    names = ("question", "is_retired", "last_version", "answers", "agreement", "disagreements")
    overall: Distribution | None = None if result.question.kind == "text" else result.overall
    texts = [{"rating_id": rating.id, "text": text} for rating, text in result.texts]
    return _figures(result, names) | {"overall": overall, "latest_texts": texts}


def _figures(source: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names} | {
        f"by_{by}": [{by: group, **each._asdict()} for group, each in getattr(source, f"by_{by}")]
        for by in ("skill_version", "week")
    }
