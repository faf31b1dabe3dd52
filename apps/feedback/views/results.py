from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts import audit
from apps.accounts.access import View, WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.keeping import rows_kept_briefly
from apps.core.paging import keyset_page
from apps.core.spreadsheets import download
from apps.feedback import answers, rating_export, results, scorecards, selectors
from apps.feedback.disagreements import disagreement_page
from apps.feedback.models import Rating
from apps.feedback.rating_filter import PARAMETERS, RatingFilter
from apps.feedback.views.scorecards import get_scorecard
from apps.traces.periods import PRESETS
from apps.traces.reach import Reach

TABS = {
    "": "Results",
    "skill_version": "By skill version",
    "week": "By week",
    "versions": "Versions",
}
MOST_GROUPS = 26


def _filtered(view: Callable[[WorkspaceRequest, RatingFilter], HttpResponseBase]) -> View:
    @wraps(view)
    def with_filter(request: WorkspaceRequest, scorecard_id: UUID) -> HttpResponseBase:
        scorecard = get_scorecard(request, scorecard_id)
        reach = Reach.of(request.actor, request.workspace)
        try:
            wanted = RatingFilter.read(reach, scorecard, request.GET)
        except ValidationError as error:
            return render(request, "traces/bad_filter.html", {"problem": error.message}, status=400)
        return view(request, wanted)

    return with_filter


def _chosen(request: WorkspaceRequest) -> dict[str, str]:
    return {name: value for name in PARAMETERS if (value := request.GET.get(name))}


def _link(request: WorkspaceRequest, rating: Rating) -> dict[str, str]:
    return {"title": answers.title_of(rating), "url": answers.page_of(request.workspace, rating)}


@workspace_access(Capability.READ)
@require_GET
@_filtered
def scorecard_page(request: WorkspaceRequest, wanted: RatingFilter) -> HttpResponse:
    scorecard, tab = wanted.scorecard, request.GET.get("tab", "")
    tab = tab if tab in TABS else ""
    context: dict[str, Any] = {
        "scorecard": scorecard,
        "may_change": scorecards.may_change(request.actor, scorecard),
        "tabs": TABS,
        "tab": tab,
        "state": urlencode(_chosen(request)),
    }
    if tab == "versions":
        versions = scorecard.versions.select_related("author")
        cursor = request.GET.get("cursor")
        context["page"] = keyset_page(versions, order=["-number"], cursor=cursor, limit=10)
        return render(request, "feedback/scorecard_versions.html", context)
    found = results.Results(wanted)
    questions = [_shown(request, each, tab) for each in found.questions]
    names = {wanted.skill_version, *dict(found.by_skill_version), *_skill_versions(wanted)}
    context |= {
        "wanted": wanted,
        "results": found,
        "present": [each for each in questions if not each["result"].is_retired],
        "retired": [each for each in questions if each["result"].is_retired],
        "scores": found.by_skill_version[::-1][:MOST_GROUPS],
        "chart": _weekly_chart(found),
        "most_groups": MOST_GROUPS,
        "queues": selectors.queues(request.workspace).filter(scorecard=scorecard).order_by("name"),
        "skill_versions": sorted(names - {""}),
        "periods": PRESETS,
    }
    return render(request, "feedback/scorecard_results.html", context)


def _skill_versions(wanted: RatingFilter) -> list[str]:
    rated = RatingFilter(wanted.reach, wanted.scorecard).submitted()
    used = rated.values_list("skill_version", flat=True).distinct()
    return rows_kept_briefly(used)


def _shown(request: WorkspaceRequest, result: results.QuestionResult, tab: str) -> dict[str, Any]:
    groups = getattr(result, f"by_{tab}") if tab else []
    return {
        "result": result,
        "groups": groups[::-1][:MOST_GROUPS],
        "is_cut": len(groups) > MOST_GROUPS,
        "texts": [(rating, text, _link(request, rating)) for rating, text in result.texts],
    }


def _weekly_chart(found: results.Results) -> dict[str, Any] | None:
    points = [
        {"x": week, "y": score.value, **score.interval._asdict()}
        for week, score in found.by_week
        if score
    ]
    return {"kind": "scores", "points": points} if len(points) > 1 else None


@workspace_access(Capability.READ)
@require_GET
@_filtered
def disagreements(request: WorkspaceRequest, wanted: RatingFilter) -> HttpResponse:
    questions = {each.question.key: each.question for each in results.ever_asked(wanted.scorecard)}
    key = request.GET.get("question") or next(iter(questions))
    if key not in questions:
        raise Http404
    page = disagreement_page(wanted, key, request.GET.get("cursor"))
    rows = [(_link(request, each[0]), [_opinion(rating, key) for rating in each]) for each in page]
    context = {
        "scorecard": wanted.scorecard,
        "question": questions[key],
        "page": page,
        "rows": rows,
        "state": urlencode(_chosen(request)),
    }
    return render(request, "feedback/scorecard_disagreements.html", context)


def _opinion(rating: Rating, key: str) -> dict[str, Any]:
    said = rating.words
    texts = [each for each in rating.version.questions if each.kind == "text" and each.key in said]
    return {
        "rating": rating,
        "said": said[key],
        "notes": [(each.text, said[each.key]) for each in texts if each.key != key],
    }


@workspace_access(Capability.READ)
@require_GET
@_filtered
def export_ratings(request: WorkspaceRequest, wanted: RatingFilter) -> HttpResponseBase:
    name = wanted.scorecard.name
    chosen = {"workspace": request.workspace.name, **_chosen(request)}
    audit.record(request.actor, "ratings.exported", name, after=chosen)
    origin = request.build_absolute_uri("/").rstrip("/")
    return download(f"{name} ratings.csv", rating_export.as_csv(wanted, origin))
