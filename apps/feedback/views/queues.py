from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_on, posted
from apps.core.models import Operation
from apps.core.pages import go_to, query_ids
from apps.core.paging import keyset_page
from apps.core.text import counted
from apps.datasets.from_traces import turns_of
from apps.feedback import filling, queue_forms, queues, selectors
from apps.feedback.answers import page_of, title_of
from apps.feedback.models import Queue, Rating
from apps.runs.selectors import runs
from apps.traces import saved_views
from apps.traces.filters import TraceFilter
from apps.traces.models import Turn
from apps.traces.selectors import capped_count
from apps.traces.views.filtering import filter_bar, filtered, reach_of, state_of
from apps.traces.views.sessions import chosen_sessions

OFFERED_RUNS = 8


@workspace_access(Capability.READ)
@require_GET
def queue_list(request: WorkspaceRequest) -> HttpResponse:
    found = selectors.queues(request.workspace).select_related("scorecard").order_by("-id")
    listed = list(found.prefetch_related("assignments__reviewer"))
    standings = queues.standings(listed)
    return render(request, "feedback/queues.html", {"rows": [(q, standings[q.id]) for q in listed]})


@workspace_access(Capability.READ)
@require_GET
def queue_detail(request: WorkspaceRequest, queue_id: UUID) -> HttpResponse:
    workspace, reach = request.workspace, reach_of(request)
    queue = selectors.queues(workspace).find(queue_id)
    items = queue.items.filter(selectors.within_reach(reach))
    page = keyset_page(
        items.prefetch_related("turn", "attempt__run", "attempt__revision"),
        order=["id"],
        cursor=request.GET.get("cursor"),
        scope=queue.id,
    )
    counts = queue.ratings.values("reviewer").annotate(
        submitted=Count("id", filter=Q(state=Rating.State.SUBMITTED)),
        skipped=Count("id", filter=Q(state=Rating.State.SKIPPED)),
    )
    by_reviewer = {each["reviewer"]: each for each in counts}
    reviewers = sorted(queues.setup_of(queue).reviewers, key=lambda each: each.email)
    context = {
        "queue": queue,
        "standing": queues.standings([queue])[queue.id],
        "reviewers": [(each, by_reviewer.get(each.id)) for each in reviewers],
        "is_assigned": request.user in reviewers,
        "page": page,
        "rows": [(item, title_of(item), page_of(workspace, item)) for item in page],
        "views": saved_views.visible(reach),
        "runs": runs(workspace).exclude(finished_at=None).order_by("-id")[:OFFERED_RUNS],
    }
    return render(request, "feedback/queue.html", context)


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def edit_queue(request: WorkspaceRequest, queue_id: UUID | None = None) -> HttpResponse:
    workspace = request.workspace
    queue = selectors.queues(workspace).find(queue_id) if queue_id else None
    scorecards = selectors.scorecards(request.actor, [workspace]).filter(is_active=True)
    form = queue_forms.QueueForm(
        posted(request),
        workspace=workspace,
        scorecards=None if queue else scorecards.order_by("-id"),
        initial=vars(queues.setup_of(queue)) if queue else {"reviewers": [request.user]},
    )
    if form.is_valid():
        with errors_on(form):
            saved = queue or Queue(workspace=workspace, scorecard=form.cleaned_data["scorecard"])
            queues.save_queue(actor=request.actor, queue=saved, setup=form.setup())
            if then := request.GET.get("then"):
                query = f"{then}&queue={saved.id}"
                return go_to(request, "feedback:send", workspace.slug, query=query)
            return go_to(request, "feedback:queue", workspace.slug, saved.id)
    context = {"form": form, "queue": queue, "has_scorecard": queue or scorecards.exists()}
    return render(request, "feedback/queue_form.html", context)


@workspace_access(Capability.WRITE)
@require_POST
def stop_sampling(request: WorkspaceRequest, queue_id: UUID) -> HttpResponse:
    queue = selectors.queues(request.workspace).find(queue_id)
    queues.stop_sampling(actor=request.actor, queue=queue)
    return go_to(request, "feedback:queue", request.workspace.slug, queue.id)


@workspace_access(Capability.WRITE)
@require_POST
def archive(request: WorkspaceRequest, queue_id: UUID) -> HttpResponse:
    queue = selectors.queues(request.workspace).find(queue_id)
    queues.archive_queue(actor=request.actor, queue=queue)
    messages.success(request, f"Archived {queue.name}. Its ratings are kept.")
    return go_to(request, "feedback:queues", request.workspace.slug)


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
@filtered("90d")
def send(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    """Adds a run's answers, the ticked sessions' or a sample of what a filter finds."""
    actor, workspace = request.actor, request.workspace
    run = next((runs(workspace).find(each) for each in query_ids(request, "run")), None)
    is_ticked = "session" in request.GET
    kind: type[queue_forms.SendForm] = queue_forms.SendFilterForm
    if run or is_ticked:
        kind = queue_forms.SendRunForm if run else queue_forms.SendSessionsForm
    form = kind(posted(request), workspace=workspace, initial={"queue": request.GET.get("queue")})
    if form.is_valid():
        with errors_on(form):
            values = form.cleaned_data
            queue = values.pop("queue")
            added: int | Operation
            if run:
                only_failed = values["which"] == "failed"
                added = filling.add_attempts(
                    queue=queue, run=run, count=values["count"], only_failed=only_failed
                )
            elif is_ticked:
                sessions = chosen_sessions(request, wanted)
                picked = turns_of(sessions, every_turn=values["turns"] == "all")
                turns = Turn.objects.filter(id__any=[each.id for each in picked])
                added = filling.add_turns(actor=actor, queue=queue, turns=turns)
            else:
                query = state_of(request).urlencode()
                added = filling.sample_filter(actor=actor, queue=queue, query=query, **values)
            return after_adding(request, queue, added)
    context: dict[str, object] = {"form": form, "run": run}
    context["has_queue"] = selectors.queues(workspace).exists()
    if is_ticked:
        context["ticked"] = chosen_sessions(request, wanted).count()
    elif not run:
        context |= filter_bar(request, wanted)
        context["count"], context["is_capped"] = capped_count(wanted.turns())
        context["is_random"] = filling.ignores_outcome(wanted)
    return render(request, "feedback/send.html", context)


def after_adding(request: WorkspaceRequest, queue: Queue, added: int | Operation) -> HttpResponse:
    if isinstance(added, Operation):
        return go_to(request, "accounts:operation", request.workspace.slug, added.id)
    messages.success(request, f"Added {counted(added, 'new answer')}.")
    return go_to(request, "feedback:queue", request.workspace.slug, queue.id)
