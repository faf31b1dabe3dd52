from uuid import UUID

from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.agents.catalogue import agents
from apps.core.paging import keyset_page
from apps.datasets.selectors import datasets, with_saved_size


@workspace_access(Capability.READ)
@require_GET
def agent_list(request: WorkspaceRequest) -> HttpResponse:
    in_use = Q(dataset_links__dataset__archived_at=None)
    found = agents(request.workspace).annotate(dataset_count=Count("dataset_links", filter=in_use))
    page = keyset_page(found, order=["name", "id"], cursor=request.GET.get("cursor"))
    return render(request, "overview/agents.html", {"page": page})


@workspace_access(Capability.READ)
@require_GET
def agent_detail(request: WorkspaceRequest, agent_id: UUID) -> HttpResponse:
    agent = agents(request.workspace).find(agent_id)
    own = with_saved_size(datasets(request.workspace).filter(agent_link__agent=agent))
    return render(
        request,
        "overview/agent.html",
        {"agent": agent, "datasets": own.select_related("agent_link").order_by("-id")},
    )
