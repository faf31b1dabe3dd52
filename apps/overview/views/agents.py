from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.agents import catalogue
from apps.agents.editing import save_agent
from apps.agents.models import Agent
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to, query_ids
from apps.core.paging import keyset_page
from apps.datasets.selectors import datasets, with_saved_size
from apps.overview.activity import activity_of
from apps.overview.agent_forms import TOOLS, AgentForm


@workspace_access(Capability.READ)
@require_GET
def agent_list(request: WorkspaceRequest) -> HttpResponse:
    in_use = Q(dataset_links__dataset__archived_at=None)
    dataset_count = Count("dataset_links", filter=in_use)
    found = catalogue.agents(request.workspace).annotate(dataset_count=dataset_count)
    page = keyset_page(found, order=["name", "id"], cursor=request.GET.get("cursor"))
    return render(request, "overview/agents.html", {"page": page})


@workspace_access(Capability.READ)
@require_GET
def agent_detail(request: WorkspaceRequest, agent_id: UUID) -> HttpResponse:
    agent = catalogue.agents(request.workspace).find(agent_id)
    own = with_saved_size(datasets(request.workspace).filter(agent_link__agent=agent))
    spec = catalogue.spec_of(agent)
    context = {
        "agent": agent,
        "spec": spec,
        "tools": [TOOLS[name] for name in spec.tools],
        "addresses": [(url, url in agent.encrypted_headers) for url in spec.addresses],
        "datasets": own.select_related("agent_link").order_by("-id"),
    }
    return render(request, "overview/agent.html", context | activity_of(request.actor, agent))


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def edit_agent(request: WorkspaceRequest, agent_id: UUID | None = None) -> HttpResponse:
    stored = catalogue.agents(request.workspace).find(agent_id) if agent_id else None
    agent = stored or Agent(workspace=request.workspace)
    form = AgentForm(posted(request), request.FILES or None, agent=agent)
    if skills := query_ids(request, "skill"):
        form.initial["skills"] = skills
    if form.is_valid():
        with errors_on(form):
            had_headers = set(agent.encrypted_headers)
            draft = form.draft()
            save_agent(actor=request.actor, agent=agent, draft=draft)
            messages.success(request, f"Saved {agent.name}.")
            for url in sorted(had_headers - set(draft.setup.addresses)):
                messages.warning(request, f"The headers saved for {url} were removed with it.")
            if skills:  # It was made so that the skill can be evaluated.
                query = f"skill={skills[0]}"
                return go_to(request, "runs:new_evaluation", request.workspace.slug, query=query)
            return go_to(request, "overview:agent", request.workspace.slug, agent.id)
    return render(request, "overview/agent_form.html", {"form": form, "agent": stored})


@workspace_access(Capability.WRITE)
@require_POST
def archive_agent(request: WorkspaceRequest, agent_id: UUID) -> HttpResponse:
    agent = catalogue.agents(request.workspace).find(agent_id)
    catalogue.archive_agent(actor=request.actor, agent=agent)
    messages.success(request, f"Archived {agent.name}.")
    return go_to(request, "overview:agents", request.workspace.slug)
