from collections.abc import Iterable
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import Http404
from ninja import Query

from apps.accounts.actors import Actor
from apps.accounts.api_access import ApiRequest, KeyAuth, WorkspaceScope, idempotent
from apps.accounts.models import Workspace
from apps.agents.models import Skill
from apps.core.api import Paged, Paging, router
from apps.core.paging import keyset_page
from apps.feedback import scorecard_schemas as schemas
from apps.feedback import scorecards, selectors
from apps.feedback.models import Calibration, Scorecard
from apps.feedback.rating_filter import SHOWN_ALONG, RatingFilter
from apps.feedback.result_schemas import (
    RatingOut,
    RatingPageQuery,
    RatingQuery,
    ScorecardResultsOut,
)
from apps.feedback.results import Results
from apps.feedback.scorecard_schemas import ScorecardOut, ScorecardVersionOut
from apps.traces.reach import Reach

reads, writes = router("Scorecards"), router("Scorecards")


def _find(request: ApiRequest, scorecard_id: UUID) -> Scorecard:
    return scorecards.find(request.auth, request.auth.workspaces, scorecard_id)


def _out(found: Iterable[Scorecard], workspaces: list[Workspace]) -> list[ScorecardOut]:
    listed = scorecards.with_latest(found)
    ties = list(Calibration.objects.within(workspaces).filter(scorecard__in=listed).order_by("id"))
    return [ScorecardOut.of(each, ties) for each in listed]


@reads.get("/scorecards", response=list[ScorecardOut])
def list_scorecards(request: ApiRequest, scope: Query[WorkspaceScope]) -> list[ScorecardOut]:
    """The workspaces' own and the organization's, by name."""
    workspaces = scope.workspaces(request.auth)
    found = selectors.scorecards(request.auth, workspaces).prefetch_related("skills")
    return _out(found.order_by(*scorecards.DISPLAY_ORDER), workspaces)


@reads.get("/feedback/schemas", response=schemas.Forms, auth=KeyAuth(None, admits_agent_keys=True))
def list_feedback_schemas(request: ApiRequest) -> schemas.Forms:
    """The latest version of each active, organization-wide scorecard. Any member's key may ask."""
    found = selectors.scorecards(request.auth, []).filter(is_active=True, skills=None)
    listed = scorecards.with_latest(found.order_by(*scorecards.DISPLAY_ORDER))
    return schemas.Forms(schemas=[schemas.FormOut.of(each, each.latest) for each in listed])


@reads.get("/scorecards/{scorecard_id}", response=ScorecardOut)
def get_scorecard(request: ApiRequest, scorecard_id: UUID) -> ScorecardOut:
    return _out([_find(request, scorecard_id)], request.auth.workspaces)[0]


@reads.get("/scorecards/{scorecard_id}/versions", response=Paged[ScorecardVersionOut])
def list_scorecard_versions(
    request: ApiRequest, scorecard_id: UUID, query: Query[Paging]
) -> object:
    """Newest first."""
    versions = _find(request, scorecard_id).versions.all()
    return keyset_page(
        versions, order=["-number"], cursor=query.cursor, limit=query.limit, scope=scorecard_id
    )


def _wanted(request: ApiRequest, scorecard_id: UUID, query: RatingQuery) -> RatingFilter:
    reach = Reach.of(request.auth, query.workspaces(request.auth))
    given = dict(query) | {"from": query.since}
    return RatingFilter.read(reach, _find(request, scorecard_id), given)


@reads.get("/scorecards/{scorecard_id}/results", response=ScorecardResultsOut)
def get_scorecard_results(
    request: ApiRequest, scorecard_id: UUID, query: Query[RatingQuery]
) -> ScorecardResultsOut:
    """Scores, distributions and agreement. Weeks start on Monday, in UTC."""
    return ScorecardResultsOut.of(Results(_wanted(request, scorecard_id, query)))


@reads.get("/scorecards/{scorecard_id}/ratings", response=Paged[RatingOut])
def list_ratings(
    request: ApiRequest, scorecard_id: UUID, query: Query[RatingPageQuery]
) -> Paged[RatingOut]:
    """Submitted ones, newest first."""
    wanted = _wanted(request, scorecard_id, query)
    page = keyset_page(
        wanted.submitted().prefetch_related(*SHOWN_ALONG),
        order=["-id"],
        cursor=query.cursor,
        limit=query.limit,
        scope=scorecard_id,
    )
    counted = set(wanted.counted(page.items).values_list("id", flat=True))
    items = [RatingOut.of(each, is_counted=each.id in counted) for each in page]
    return Paged[RatingOut](items=items, next_cursor=page.next_cursor)


def _audience(
    actor: Actor, body: schemas.ScorecardFields, old: Scorecard | None
) -> scorecards.Audience | None:
    if old and body.scope is None and body.workspace_id is None and body.skill_ids is None:
        return None
    kept = [each.id for each in old.skills.all()] if old and body.scope in (None, "skills") else []
    ids = set(kept if body.skill_ids is None else body.skill_ids)
    skills = list(Skill.objects.within(actor.workspaces).filter(id__in=ids))
    if len(skills) < len(ids):
        raise Http404("No such skill.")
    stays_shared = old and not (old.workspace_id or body.workspace_id)
    scope = body.scope or ("skills" if skills else "organization" if stays_shared else "workspace")
    if skills and scope != "skills":
        raise ValidationError("With skillIds, the scope must be skills.")
    implied = skills[0].workspace_id if skills else old.workspace_id if old else None
    return scorecards.Audience.of(scope, actor.workspace(body.workspace_id or implied), skills)


def _changes(
    actor: Actor, body: schemas.ScorecardIn | schemas.ScorecardChange, old: Scorecard | None = None
) -> scorecards.Changes:
    audience = _audience(actor, body, old)
    return scorecards.Changes(body.name, body.description, body.is_active, audience, body.questions)


@writes.post("/scorecards", response={201: ScorecardOut})
@idempotent
def create_scorecard(request: ApiRequest, body: schemas.ScorecardIn) -> ScorecardOut:
    scorecard = scorecards.create(actor=request.auth, changes=_changes(request.auth, body))
    return ScorecardOut.of(scorecard, [])


@writes.patch("/scorecards/{scorecard_id}", response=ScorecardOut)
def update_scorecard(
    request: ApiRequest, scorecard_id: UUID, body: schemas.ScorecardChange
) -> ScorecardOut:
    """Changes the fields given. Different questions make a new version."""
    old = _find(request, scorecard_id)
    changes = _changes(request.auth, body, old)
    saved = scorecards.update(
        actor=request.auth, scorecard=old, changes=changes, revision=body.revision
    )
    return _out([saved], request.auth.workspaces)[0]
