from collections.abc import Sequence
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Field, StringConstraints

from apps.accounts.api_access import WorkspaceScope
from apps.core.api import Input, Paging, Schema
from apps.feedback import results, scorecards
from apps.feedback.distributions import Distribution
from apps.feedback.models import Calibration, Rating, Scorecard, ScorecardVersion
from apps.feedback.question_keys import EditedQuestion
from apps.feedback.questions import Question

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=scorecards.LONGEST_NAME)
]


class ScorecardFields(Input):
    description: str | None = Field(default=None, max_length=scorecards.LONGEST_DESCRIPTION)
    is_active: bool | None = None
    scope: scorecards.Scope | None = Field(default=None, description="`skills` if any are given")
    workspace_id: UUID | None = None
    skill_ids: list[UUID] | None = Field(default=None, max_length=1000)


class ScorecardIn(ScorecardFields):
    name: Name
    questions: list[EditedQuestion]


class ScorecardChange(ScorecardFields):
    name: Name | None = None
    questions: list[EditedQuestion] | None = None
    revision: str | None = Field(default=None, description="As read. A stale one gets 409")


class ScorecardVersionOut(Schema):
    id: UUID
    scorecard_id: UUID
    number: int
    author_id: UUID | None
    created_at: datetime
    questions: list[Question]


class FormOut(ScorecardVersionOut):
    name: str
    description: str

    @classmethod
    def of(cls, scorecard: Scorecard, version: ScorecardVersion) -> Self:
        fields = dict(ScorecardVersionOut.model_validate(version))
        return cls(name=scorecard.name, description=scorecard.description, **fields)


class Forms(Schema):
    schemas: list[FormOut]


class ScopeOut(Schema):
    """An empty field matches anything."""

    org_id: UUID
    workspace_id: UUID | None
    skill_id: UUID | None


class TiedJudge(Schema):
    id: UUID
    name: str
    workspace_id: UUID
    question_key: str
    required: bool


class ScorecardOut(Schema):
    id: UUID
    org_id: UUID
    created_by_id: UUID | None
    created_at: datetime
    name: str
    description: str
    is_active: bool
    kind: Literal["auto", "skill_rubric"]
    scope: scorecards.Scope
    workspace_id: UUID | None
    skill_ids: list[UUID]
    scopes: list[ScopeOut]
    version: int
    revision: str
    questions: list[Question]
    judges: list[TiedJudge]

    @classmethod
    def of(cls, scorecard: Scorecard, ties: Sequence[Calibration]) -> Self:
        skill_ids = sorted(each.id for each in scorecard.skills.all())
        org_id, workspace_id = scorecard.organization_id, scorecard.workspace_id
        scoped: Sequence[UUID | None] = skill_ids or [None]
        return cls(
            id=scorecard.id,
            org_id=org_id,
            created_by_id=scorecard.created_by_id,
            created_at=scorecard.created_at,
            name=scorecard.name,
            description=scorecard.description,
            is_active=scorecard.is_active,
            kind="skill_rubric" if skill_ids else "auto",
            scope=scorecards.scope_of(scorecard),
            workspace_id=workspace_id,
            skill_ids=skill_ids,
            scopes=[ScopeOut(org_id=org_id, workspace_id=workspace_id, skill_id=s) for s in scoped],
            version=scorecard.latest.number,
            revision=scorecards.revision_of(scorecard),
            questions=scorecard.latest.questions,
            judges=[
                TiedJudge(
                    id=tie.id,
                    name=tie.definition["name"],
                    workspace_id=tie.workspace_id,
                    question_key=question.key,
                    required=question.required,
                )
                for question in scorecard.latest.questions
                for tie in ties
                if (tie.scorecard_id, tie.question_key) == (scorecard.id, question.key)
            ],
        )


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
