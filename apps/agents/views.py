from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.agents import services
from apps.agents.forms import ProviderForm
from apps.agents.providers import providers_of
from apps.core.forms import errors_on, posted
from apps.core.pages import go_to


@workspace_access(Capability.ADMINISTER)
@require_GET
def provider_list(request: WorkspaceRequest) -> HttpResponse:
    providers = providers_of(request.actor.organization).values()
    return render(request, "agents/providers.html", {"providers": providers})


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def edit_provider(request: WorkspaceRequest, provider_id: UUID | None = None) -> HttpResponse:
    stored = request.actor.organization.providers
    provider = get_object_or_404(stored, id=provider_id) if provider_id else None
    form = ProviderForm(posted(request), instance=provider)
    if form.is_valid():
        with errors_on(form):
            services.save_provider(
                actor=request.actor, provider=form.instance, secret=form.cleaned_data["secret"]
            )
            messages.success(request, f"Saved {form.instance.name}. Test it with a model's name.")
            return go_to(request, "agents:providers", request.workspace.slug)
    return render(request, "agents/provider_form.html", {"form": form, "provider": provider})


@workspace_access(Capability.ADMINISTER)
@require_POST
def delete_provider(request: WorkspaceRequest, provider_id: UUID) -> HttpResponse:
    provider = get_object_or_404(request.actor.organization.providers, id=provider_id)
    services.delete_provider(actor=request.actor, provider=provider)
    messages.success(request, f"Deleted {provider.name}.")
    return go_to(request, "agents:providers", request.workspace.slug)
