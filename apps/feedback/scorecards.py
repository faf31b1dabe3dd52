"""Finding, making and changing scorecards."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.http import Http404

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.agents.models import Skill
from apps.core.errors import ApiError
from apps.feedback import selectors
from apps.feedback.models import Scorecard, ScorecardVersion
from apps.feedback.question_keys import EditedQuestion, with_keys
from apps.traces.models import Label
from apps.traces.renaming import rename_labels

LONGEST_NAME, LONGEST_DESCRIPTION = 100, 1000
DISPLAY_ORDER = ("name", "id")
Scope = Literal["skills", "workspace", "organization"]


class EditConflictError(ApiError):
    def __init__(self) -> None:
        message = "Someone else changed this scorecard after you opened it, so nothing was saved."
        super().__init__(409, message, "SCORECARD_CHANGED")


@dataclass(frozen=True)
class Audience:
    """With no workspace, the whole organization."""

    workspace: Workspace | None
    skills: Sequence[Skill] = ()

    @classmethod
    def of(cls, scope: Scope, workspace: Workspace, skills: Sequence[Skill]) -> "Audience":
        if scope != "skills":
            return cls(workspace if scope == "workspace" else None)
        if not skills:
            raise ValidationError({"skills": "Choose at least one skill."})
        if any(each.workspace_id != workspace.id for each in skills):
            raise ValidationError(
                {"skills": "The skills must all be in the scorecard's workspace."}
            )
        return cls(workspace, skills)


@dataclass(frozen=True)
class Changes:
    """None leaves a part as it is."""

    name: str | None = None
    description: str | None = None
    is_active: bool | None = None
    audience: Audience | None = None
    questions: Sequence[EditedQuestion] | None = None


def find(actor: Actor, workspaces: Iterable[Workspace], scorecard_id: UUID) -> Scorecard:
    found = selectors.scorecards(actor, workspaces).filter(id=scorecard_id)
    if not (scorecard := found.prefetch_related("skills").first()):
        raise Http404("No such scorecard.")
    return scorecard


def with_latest(scorecards: Iterable[Scorecard]) -> list[Scorecard]:
    """Reads the latest version of each, in one query."""
    by_id = {each.id: each for each in scorecards}
    versions = ScorecardVersion.objects.filter(scorecard__in=by_id)
    for version in versions.filter(number=F("scorecard__latest_version")):
        by_id[version.scorecard_id].latest = version
    return list(by_id.values())


def scope_of(scorecard: Scorecard) -> Scope:
    if scorecard.workspace_id is None:
        return "organization"
    return "skills" if scorecard.skills.all() else "workspace"


def revision_of(scorecard: Scorecard) -> str:
    """Changes with any part of it, where the version changes only with the questions."""
    return hashlib.sha256(json.dumps(_state(scorecard), default=str).encode()).hexdigest()[:16]


def may_share(actor: Actor) -> bool:
    """Whether they may make and change the scorecards of the whole organization."""
    return actor.can_write and actor.membership.role.administers


def may_change(actor: Actor, scorecard: Scorecard) -> bool:
    return actor.can_write if scorecard.workspace_id else may_share(actor)


@transaction.atomic
def create(*, actor: Actor, changes: Changes) -> Scorecard:
    scorecard = actor.organization.scorecards.create(created_by=actor.user)
    _apply(actor, scorecard, changes)
    audit.record(actor, "scorecard.created", scorecard.name, after=_state(scorecard))
    return scorecard


@transaction.atomic
def update(
    *, actor: Actor, scorecard: Scorecard, changes: Changes, revision: str | None = None
) -> Scorecard:
    """With the `revision` that the editor started from, it refuses to undo another's changes."""
    scorecard = Scorecard.objects.select_for_update().get(id=scorecard.id)
    _check_right(actor, scorecard)
    before, is_stale = _state(scorecard), revision not in (None, revision_of(scorecard))
    _apply(actor, scorecard, changes)
    after = _state(scorecard)
    if is_stale and after != before:  # The same edit, sent twice, is no conflict.
        raise EditConflictError
    if after["name"] != before["name"]:
        rename_labels(actor.organization.workspaces.all(), Label.Kind.REVIEW, scorecard)
    audit.record(actor, "scorecard.changed", scorecard.name, before=before, after=after)
    return scorecard


def _state(scorecard: Scorecard) -> dict[str, Any]:
    names = ("name", "description", "is_active", "workspace_id", "latest_version")
    skills = sorted(each.name for each in scorecard.skills.all())
    return audit.fields_of(scorecard, names) | {"skills": skills}


def _check_right(actor: Actor, scorecard: Scorecard) -> None:
    if not may_change(actor, scorecard):
        raise ApiError(403, "Only an admin can make or change the organization's scorecards.")


def _apply(actor: Actor, scorecard: Scorecard, changes: Changes) -> None:
    for name in ("name", "description", "is_active"):
        if (value := getattr(changes, name)) is not None:
            setattr(scorecard, name, value)
    if audience := changes.audience:
        if audience.workspace and audience.workspace.id != scorecard.workspace_id:
            _check_unused_outside(scorecard, audience.workspace)
        scorecard.workspace = audience.workspace
        _check_right(actor, scorecard)
        scorecard.skills.set(audience.skills)
    if changes.questions is not None:
        versions = list(scorecard.versions.order_by("-number"))
        questions = with_keys(changes.questions, [q for each in versions for q in each.questions])
        if not versions or questions != versions[0].questions:
            scorecard.latest_version += 1
            scorecard.versions.create(
                number=scorecard.latest_version,
                author=actor.user,
                stored_questions=[each.model_dump() for each in questions],
            )
    scorecard.save()


def _check_unused_outside(scorecard: Scorecard, workspace: Workspace) -> None:
    uses = (scorecard.queues, scorecard.ratings, scorecard.calibrations)
    names = {
        name
        for each in uses
        for name in each.exclude(workspace=workspace)
        .values_list("workspace__name", flat=True)
        .distinct()
    }
    if names:
        users = ", ".join(sorted(names))
        message = f"That would hide it from {users}, where queues, ratings or judges use it."
        raise ValidationError({"scope": message})
