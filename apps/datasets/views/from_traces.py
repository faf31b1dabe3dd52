from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to, query_ids
from apps.core.text import counted
from apps.datasets import from_traces, selectors, services, tagging
from apps.datasets.forms import FromTracesForm
from apps.traces.conversation import exchanges
from apps.traces.filters import TraceFilter
from apps.traces.selectors import capped_count
from apps.traces.views.filtering import filtered
from apps.traces.views.sessions import chosen_sessions


@workspace_access(Capability.ADD_CHATS)
@require_http_methods(["GET", "POST"])
@filtered("90d")
def add_from_traces(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    named = wanted.reach.turns().filter(trace_id__any=query_ids(request, "turn"))
    sessions = None if "turn" in request.GET else chosen_sessions(request, wanted)
    datasets = selectors.datasets(request.workspace).order_by("-id")
    form = FromTracesForm(posted(request), datasets=datasets, has_sessions=sessions is not None)
    if form.is_valid():
        with errors_on(form), transaction.atomic():
            values = form.cleaned_data
            dataset = values["dataset"] or services.create_dataset(
                workspace=request.workspace, owner=request.user, name=values["name"]
            )
            every_turn = values.get("turns") == "all"
            turns = (
                list(named)
                if sessions is None
                else from_traces.turns_of(sessions, every_turn=every_turn)
            )
            added = from_traces.add_turns(
                dataset=dataset, turns=turns, keep_answers=values["keep_answers"]
            )
            dataset.workflows.add(*tagging.filtered_by(wanted))
            messages.success(request, _said(added))
            return go_to(request, "datasets:detail", request.workspace.slug, dataset.id)
    if sessions is None:
        count, first = counted(named.count(), "turn"), list(named[:1])
    else:
        count = counted(capped_count(sessions)[0], "session")
        first = from_traces.turns_of(sessions.order_by("-listed_at")[:1], every_turn=False)
    examples = [from_traces.as_task(each, keep_answer=False) for each in exchanges(first)]
    return render(
        request, "datasets/from_traces.html", {"form": form, "count": count, "examples": examples}
    )


def _said(added: from_traces.Added) -> str:
    said = f"Added {counted(added.added, 'task')} to the draft."
    if added.already_there:
        said += f" It had {added.already_there:,} already."
    if added.without_text:
        said += f" Left out {counted(added.without_text, 'turn')} with no text from the user."
    return said
