"""The pages of someone who rates. They need no Evals access."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import Http404, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core import stored_files
from apps.core.forms import NamedChoice, errors_as_messages, errors_on, posted
from apps.core.pages import go_to, render_page
from apps.core.text import storable_json
from apps.datasets.models import Dataset
from apps.datasets.selectors import datasets
from apps.feedback import queues, reviewing, selectors, slots
from apps.feedback.answers import evidence_of, page_of
from apps.feedback.models import Item, Rating
from apps.feedback.rating_form import LONGEST_TEXT, RatingForm
from apps.grading.verdicts import Evidence
from apps.runs.models import Attempt
from apps.runs.selectors import answered_by, runs
from apps.traces.views.filtering import reach_of


@workspace_access(Capability.REVIEW)
@require_GET
def mine(request: WorkspaceRequest) -> HttpResponse:
    user, workspace = request.user, request.workspace
    assigned = selectors.queues(workspace).filter(assignments__reviewer=user)
    listed = list(assigned.select_related("scorecard").order_by("id"))
    standings = queues.standings(listed)
    rows = [
        {
            "queue": queue,
            "standing": standings[queue.id],
            "waiting": slots.waiting_for(user, workspace, queue),
            "skipped": slots.skipped_by(user, queue).order_by("created_at").first(),
            "latest": queue.ratings.filter(reviewer=user).order_by("-created_at").first(),
        }
        for queue in listed
    ]
    return render(request, "feedback/mine.html", {"rows": rows, "most": slots.MOST_COUNTED})


@workspace_access(Capability.REVIEW)
@require_POST
def start(request: WorkspaceRequest, queue_id: UUID) -> HttpResponse:
    queue = selectors.queues(request.workspace).find(queue_id)
    if "join" in request.POST and request.actor.can_write:
        with errors_as_messages(request):
            queues.join(actor=request.actor, queue=queue)
    if rating := slots.next_rating(queue=queue, reviewer=request.user):
        return go_to(request, "feedback:rating", request.workspace.slug, rating.id)
    return _finished(request)


def _finished(request: WorkspaceRequest) -> HttpResponse:
    messages.success(request, "Nothing more in that queue waits for you.")
    return go_to(request, "feedback:mine", request.workspace.slug)


@workspace_access(Capability.REVIEW)
@require_POST
def rate(request: WorkspaceRequest) -> HttpResponse:
    """Opens a scorecard for an answer on a trace's page, or a run's."""
    actor, workspace, given = request.actor, request.workspace, request.POST
    if not given:
        return go_to(request, "feedback:mine", workspace.slug)
    if not actor.can(Capability.READ):
        raise PermissionDenied
    active = selectors.scorecards(actor, [workspace]).filter(is_active=True)
    attempts = Attempt.objects.filter(run__in=runs(workspace)).exclude(answer=None)
    answer = (
        Item(attempt=_one(attempts, id=given["attempt"]))
        if "attempt" in given
        else Item(turn=_one(reach_of(request).turns(), trace_id=given.get("trace")))
    )
    rating = reviewing.open_rating(
        answer=answer,
        workspace=workspace,
        scorecard=_one(active, id=given.get("scorecard")),
        reviewer=request.user,
    )
    return go_to(request, "feedback:rating", workspace.slug, rating.id)


def _one(rows: QuerySet[Any], **typed: object) -> Any:
    with suppress(ValueError, ValidationError, rows.model.DoesNotExist):
        return rows.get(**typed)
    raise Http404


@workspace_access(Capability.REVIEW)
@require_http_methods(["GET", "POST"])
def rating_page(request: WorkspaceRequest, rating_id: UUID) -> HttpResponseBase:
    rating = reviewing.own_rating(request.actor, request.workspace, rating_id)
    if "file" in request.GET:
        return _download(rating, request.GET["file"])
    form = _form(request, rating, posted(request))
    if request.method == "POST":
        typed = {name: request.POST.getlist(name) for name in form.fields}
        cut = {name: [each[:LONGEST_TEXT] for each in said[:50]] for name, said in typed.items()}
        action, draft = request.POST.get("action"), storable_json(cut)
        if action or not form.is_valid():
            reviewing.keep_draft(rating=rating, typed=draft, may_be_late=action == "draft")
        if action == "draft":
            return HttpResponse("draft kept")
        if action == "back" and (previous := reviewing.previous_rating(rating)):
            return _move_to(request, previous)
        if action:
            reviewing.skip(rating=rating)
            return _move_on(request, rating, None)
        if form.is_valid():
            with errors_on(form):
                dataset = form.cleaned_data.get("dataset")
                reviewing.submit(rating=rating, answers=form.answers(), dataset=dataset)
                return _move_on(request, rating, rating)
            rating = reviewing.own_rating(request.actor, request.workspace, rating_id)
            reviewing.keep_draft(rating=rating, typed=draft, may_be_late=False)
    return _show(request, rating, form)


def _form(request: WorkspaceRequest, rating: Rating, data: QueryDict | None = None) -> RatingForm:
    questions, own = rating.version.questions, rating.queue and rating.queue.dataset_id
    has_corrected = any(each.is_correction and each.key in rating.answers for each in questions)
    initial = rating.answers | {"dataset": None if has_corrected and not rating.task_id else own}
    lists = {each.key for each in questions if each.kind == "many"}
    for name, values in (rating.draft or {}).items():
        initial[name] = values if name in lists else next(iter(values), None)
    form = RatingForm(questions, data, initial=initial)
    if any(each.is_correction for each in questions) and (own or request.actor.can_add_chats):
        found: QuerySet[Dataset] = datasets(request.workspace).order_by("name")
        form.fields["dataset"] = NamedChoice(
            found if request.actor.can_add_chats else found.filter(id__any=[own]),
            label="Add the corrected answer to",
            required=False,
            empty_label="No dataset",
        )
    return form


def _move_on(request: WorkspaceRequest, rating: Rating, rated: Rating | None) -> HttpResponse:
    if rating.queue is None:
        return redirect(page_of(request.workspace, rating))
    following = slots.next_rating(queue=rating.queue, reviewer=request.user)
    if following is None and rated:
        return _move_to(request, rated, is_last=True)
    return _move_to(request, following, last=rated) if following else _finished(request)


def _move_to(request: WorkspaceRequest, rating: Rating, **extra: Any) -> HttpResponse:
    """HTMX gets the next answer in the same reply."""
    url = reverse("feedback:rating", args=[request.workspace.slug, rating.id])
    if not request.htmx:
        return redirect(url)
    response = _show(request, rating, _form(request, rating), **extra)
    response["HX-Push-Url"] = url
    return response


def _show(
    request: WorkspaceRequest, rating: Rating, form: RatingForm, **extra: Any
) -> HttpResponse:
    evidence, last = evidence_of(rating), extra.get("last")
    is_revealed = rating.state == Rating.State.SUBMITTED
    may_read = request.actor.can(Capability.READ_TRACES if rating.turn else Capability.READ)
    context = extra | {
        "rating": rating,
        "form": form,
        "evidence": evidence,
        "files": _files(evidence),
        "is_revealed": is_revealed,
        "answered_by": _answered_by(rating) if is_revealed else "",
        "source": is_revealed and may_read and page_of(request.workspace, rating),
        "opinions": reviewing.opinions_of_judges(rating),
        "others": reviewing.other_ratings(rating),
        "last_opinions": last and reviewing.opinions_of_judges(last),
        "has_previous": reviewing.previous_rating(rating) is not None,
    }
    if rating.queue:
        context["standing"] = queues.standings([rating.queue])[rating.queue.id]
    if request.htmx:
        context["waiting"] = slots.waiting_for(request.user, request.workspace)
    return render_page(request, "feedback/rating.html", context, "rating")


def _answered_by(rating: Rating) -> str:
    if attempt := rating.attempt:
        return answered_by(attempt).label
    return ", ".join(rating.turn.facet("model")) if rating.turn else ""


def _files(evidence: Evidence) -> list[tuple[str, stored_files.FileRef]]:
    if not (files := evidence.files):
        return []
    sides = {"Input": files.input, "Expected": files.expected, "Output": files.output}
    return [(side, file) for side, each in sides.items() for file in each]


def _download(rating: Rating, file_id: str) -> HttpResponseBase:
    for _, file in _files(evidence_of(rating)):
        if file["id"] == file_id:
            return stored_files.as_download([rating.workspace_id], UUID(file_id), file["name"])
    raise Http404("No such file.")
