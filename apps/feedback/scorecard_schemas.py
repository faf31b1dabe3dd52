from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, StringConstraints

from apps.core.api import Input, Schema
from apps.feedback import scorecards
from apps.feedback.models import Calibration, Scorecard, ScorecardVersion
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
