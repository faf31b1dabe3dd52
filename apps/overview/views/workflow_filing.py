"""Where people decide which chats belong where: suggestions, unclassified chats and review."""

from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest
from apps.benchmarks.selectors import usual_judge_model
from apps.core.forms import errors_as_messages
from apps.core.pages import go_to
from apps.core.paging import PAGE_SIZE, keyset_page
from apps.core.text import counted
from apps.overview.views.workflows import frame, managing, reading
from apps.overview.workflows import checking
from apps.overview.workflows.forms import ChoiceForm, TickedChatsForm
from apps.overview.workflows.usage import narrowed
from apps.traces import selectors
from apps.traces.conditions import WORKFLOW
from apps.traces.conversation import exchanges
from apps.traces.filters import TraceFilter
from apps.traces.models import UNCLASSIFIED, Session
from apps.traces.views.filtering import filter_bar, filtered, reach_of
from apps.workflows import decisions, suggestions
from apps.workflows.models import Decision, Suggestion
from apps.workflows.selectors import workflows

SUGGESTIONS_A_PAGE = 20
SHOWN_EXAMPLES = 5
SHOWN_TURNS = 6


@reading
@require_GET
def suggestions_tab(request: WorkspaceRequest) -> HttpResponse:
    return _suggestions(request)


def _suggestions(request: WorkspaceRequest, **refusal: object) -> HttpResponse:
    page = keyset_page(
        suggestions.open_suggestions(request.workspace),
        order=["-size", "id"],
        cursor=request.GET.get("cursor"),
        limit=SUGGESTIONS_A_PAGE,
    )
    typical = [each.session_ids[:SHOWN_EXAMPLES] for each in page]
    chats = (
        reach_of(request).sessions().only("title").in_bulk([id for ids in typical for id in ids])
    )
    context = {
        "page": page,
        "rows": [
            (each, [chats[id] for id in ids if id in chats])
            for each, ids in zip(page, typical, strict=True)
        ],
        "judge_model": usual_judge_model(request.workspace),
    }
    return render(request, "workflows/suggestions.html", context | frame(request) | refusal)


@managing
@require_POST
def find_suggestions(request: WorkspaceRequest) -> HttpResponse:
    workspace = request.workspace
    model = usual_judge_model(workspace) if "use_judge" in request.POST else ""
    with errors_as_messages(request):
        work = suggestions.start_discovery(
            actor=request.actor, workspace=workspace, judge_model=model
        )
        if work.user_id == request.user.id:
            return go_to(request, "accounts:operation", workspace.slug, work.id)
        messages.info(request, "Someone else is finding suggestions now. They will show here.")
    return go_to(request, "overview:workflow_suggestions", workspace.slug)


@managing
@require_POST
def answer_suggestion(request: WorkspaceRequest, suggestion_id: UUID) -> HttpResponse:
    suggestion = (
        Suggestion.objects.within(request.workspace).filter(is_rejected=False).find(suggestion_id)
    )
    name = request.POST.get("name", "")
    if "reject" in request.POST:
        suggestions.reject(actor=request.actor, suggestion=suggestion)
        messages.success(request, f"Rejected {suggestion.name}.")
    else:
        try:
            workflow = suggestions.accept(actor=request.actor, suggestion=suggestion, name=name)
        except ValidationError as error:
            return _suggestions(request, refused=suggestion.id, typed=name, problems=error.messages)
        messages.success(request, f"{workflow.name} is a workflow now.")
    query = request.GET.urlencode()
    return go_to(request, "overview:workflow_suggestions", request.workspace.slug, query=query)


@reading
@require_GET
@filtered("90d")
def unclassified_tab(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    unclassified = narrowed(wanted, UNCLASSIFIED)
    count, is_capped = selectors.capped_count(unclassified.sessions())
    context = {
        "page": selectors.session_page(unclassified, request.GET.get("cursor"), PAGE_SIZE),
        "count": count,
        "is_capped": is_capped,
        "choices": workflows(request.workspace).only("name").order_by("name"),
    }
    context |= frame(request) | filter_bar(request, wanted)
    return render(request, "workflows/unclassified.html", context)


@managing
@require_POST
def move_chats(request: WorkspaceRequest) -> HttpResponse:
    slug, ticked = request.workspace.slug, TickedChatsForm(request.POST)
    form = ChoiceForm(request.POST, among=workflows(request.workspace))
    if not ticked.is_valid():
        messages.error(request, "Tick some chats first.")
    elif "found" in request.POST:
        query = urlencode(ticked.cleaned_data, doseq=True)
        return go_to(request, "overview:new_workflow", slug, query=query)
    elif not form.is_valid():
        messages.error(request, "Choose the workflow to move them into.")
    else:
        workflow, ids = form.cleaned_data["workflow"], ticked.cleaned_data["session"]
        with errors_as_messages(request):
            moved = decisions.decide(
                actor=request.actor, workflow=workflow, session_ids=ids, belongs=True
            )
            messages.success(request, f"Moved {counted(moved, 'chat')} into {workflow.name}.")
    return go_to(request, "overview:unclassified", slug, query=request.GET.urlencode())


@reading
@require_GET
def review_tab(request: WorkspaceRequest) -> HttpResponse:
    """It asks about the workflow that has been checked least, unless one is chosen."""
    rows, given = checking.precisions(request.workspace), request.GET.get("workflow")
    open_ones = [each for each in rows if each.has_more and given in (None, str(each.workflow.id))]
    asked = min(open_ones, key=lambda each: each.checked, default=None)
    chat = checking.draw(asked.workflow) if asked and request.actor.manages_workflows else None
    turns = chat.turns.order_by(*selectors.TURN_ORDER)[:SHOWN_TURNS] if chat else []
    own = Decision.objects.within(request.workspace).filter(
        author=request.user, is_sampled=True, workflow__archived_at=None
    )
    context = {
        "rows": rows,
        "asked": asked and asked.workflow,
        "chat": chat,
        "exchanges": exchanges(list(turns)),
        "last": own.select_related("workflow", "session").order_by("created_at").last(),
    }
    return render(request, "workflows/review.html", context | frame(request))


@managing
@require_POST
def check_match(request: WorkspaceRequest, workflow_id: UUID, session_id: UUID) -> HttpResponse:
    workflow = workflows(request.workspace).find(workflow_id)
    chat, answer = selectors.get_session(reach_of(request), session_id), request.POST.get("answer")
    with errors_as_messages(request):
        if answer == "undo":
            decisions.undo(actor=request.actor, workflow=workflow, session_id=chat.id)
        elif answer in ("yes", "no"):
            match = checking.undecided(workflow.workspace_id).filter(ref=workflow.id, session=chat)
            decisions.decide(
                actor=request.actor,
                workflow=workflow,
                session_ids=[chat.id],
                belongs=answer == "yes",
                is_sampled=match.exists(),
            )
    query = request.GET.urlencode()
    return go_to(request, "overview:workflow_review", request.workspace.slug, query=query)


@managing
@require_http_methods(["GET", "POST"])
def file_chat(request: WorkspaceRequest, session_id: UUID) -> HttpResponse:
    """The inside of the Trace page's Workflows menu, and what its buttons do."""
    chat = selectors.get_session(reach_of(request), session_id)
    if request.method == "GET":
        return _menu(request, chat)
    form = ChoiceForm(request.POST, among=workflows(request.workspace))
    if form.is_valid():
        with errors_as_messages(request):
            decisions.decide(
                actor=request.actor,
                workflow=form.cleaned_data["workflow"],
                session_ids=[chat.id],
                belongs="take_out" not in request.POST,
            )
    else:
        messages.error(request, "Choose a workflow.")
    query = request.GET.urlencode()
    return go_to(request, "traces:session", request.workspace.slug, chat.id, query=query)


def _menu(request: WorkspaceRequest, chat: Session) -> HttpResponse:
    held = list(chat.labels.filter(kind=WORKFLOW).exclude(ref=UNCLASSIFIED).order_by("id"))
    others = workflows(request.workspace).exclude(id__in=[each.ref for each in held])
    context = {"chat": chat, "held": held, "choices": others.only("name").order_by("name")}
    return render(request, "workflows/parts.html#chat_menu", context)
