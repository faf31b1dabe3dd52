from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to, query_ids, render_page
from apps.core.paging import keyset_page
from apps.feedback import scorecards, selectors
from apps.feedback.models import Scorecard
from apps.feedback.scorecard_forms import ScorecardForm
from apps.traces.reach import Reach


def get_scorecard(request: WorkspaceRequest, scorecard_id: UUID) -> Scorecard:
    return scorecards.find(request.actor, [request.workspace], scorecard_id)


def _to_change(request: WorkspaceRequest, scorecard_id: UUID) -> Scorecard:
    scorecard = get_scorecard(request, scorecard_id)
    if not scorecards.may_change(request.actor, scorecard):
        raise PermissionDenied
    return scorecard


@workspace_access(Capability.READ)
@require_GET
def scorecard_list(request: WorkspaceRequest) -> HttpResponse:
    page = keyset_page(
        selectors.scorecards(request.actor, [request.workspace]).prefetch_related("skills"),
        order=scorecards.DISPLAY_ORDER,
        cursor=request.GET.get("cursor"),
    )
    ratings = selectors.ratings(Reach.of(request.actor, request.workspace))
    counts = dict(
        ratings.filter(scorecard__in=page.items).values_list("scorecard").annotate(Count("id"))
    )
    rows = [(each, counts.get(each.id, 0)) for each in scorecards.with_latest(page)]
    return render(request, "feedback/scorecards.html", {"page": page, "rows": rows})


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def edit_scorecard(request: WorkspaceRequest, scorecard_id: UUID | None = None) -> HttpResponse:
    scorecard = _to_change(request, scorecard_id) if scorecard_id else None
    skills = query_ids(request, "skill")
    form = ScorecardForm(
        posted(request),
        actor=request.actor,
        workspace=request.workspace,
        scorecard=scorecard,
        initial={"scope": "skills" if skills else "workspace", "skills": skills},
    )
    if step := request.POST.get("step"):
        form.rearrange(step)
        return render(request, "feedback/scorecard_form.html#questions", {"form": form})
    if request.htmx.target != "preview" and form.is_valid():
        with errors_on(form):
            if saved := _save(request, form, scorecard):
                slug = request.workspace.slug
                if "then" in request.GET:  # A new queue waits for it.
                    return go_to(request, "feedback:new_queue", slug, query=request.GET.urlencode())
                return go_to(request, "feedback:scorecard", slug, saved.id)
    context = {"form": form, "scorecard": scorecard, "preview": form.preview(scorecard)}
    return render_page(request, "feedback/scorecard_form.html", context, "preview")


def _save(
    request: WorkspaceRequest, form: ScorecardForm, scorecard: Scorecard | None
) -> Scorecard | None:
    if scorecard is None:
        return scorecards.create(actor=request.actor, changes=form.changes())
    try:
        return scorecards.update(
            actor=request.actor,
            scorecard=scorecard,
            changes=form.changes(),
            revision=form.cleaned_data["revision"],
        )
    except scorecards.EditConflictError as conflict:
        form.warn_of(conflict, scorecards.revision_of(scorecard))
        return None


@workspace_access(Capability.WRITE)
@require_POST
def switch_scorecard(request: WorkspaceRequest, scorecard_id: UUID) -> HttpResponse:
    changes = scorecards.Changes(is_active=request.POST.get("active") != "no")
    scorecards.update(
        actor=request.actor, scorecard=_to_change(request, scorecard_id), changes=changes
    )
    return go_to(request, "feedback:scorecard", request.workspace.slug, scorecard_id)
