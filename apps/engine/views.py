from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.agents.catalogue import agents, spec_of
from apps.core import stored_files
from apps.core.forms import errors_on, posted
from apps.core.ids import new_id
from apps.core.pages import render_page
from apps.core.text import storable
from apps.engine.chat import Chat
from apps.engine.failures import CallError
from apps.engine.forms import ChatForm
from apps.engine.services import try_model


@workspace_access(Capability.ADMINISTER)
@require_POST
def try_provider(request: WorkspaceRequest) -> HttpResponse:
    provider, model = (request.POST.get(name, "").strip() for name in ("provider", "model"))
    name = storable(f"{provider}:{model.removeprefix(provider + ':')}")
    context: dict[str, Any]
    try:
        context = {"reply": try_model(workspace=request.workspace, name=name)}
    except (CallError, ValidationError) as error:
        context = {"problem": error.message}
    return render(request, "agents/providers.html#test_result", context)


@workspace_access(Capability.WRITE)
@require_http_methods(["GET", "POST"])
def chat(request: WorkspaceRequest, agent_id: UUID) -> HttpResponse:
    agent = agents(request.workspace).find(agent_id)
    try:
        chat_id = UUID(request.POST.get("chat") or request.GET.get("chat", ""))
    except ValueError:
        chat_id = new_id()
    conversation, address = Chat(agent, request.user, chat_id), f"{request.path}?chat={chat_id}"
    form = ChatForm(posted(request), initial={"chat": chat_id})
    if form.is_valid():
        with errors_on(form):
            attached = [
                stored_files.store(request.workspace.id, file.name or "", file)
                for file in request.FILES.getlist("files")
            ]
            conversation.send(form.cleaned_data["message"], attached)
            if not request.htmx:
                return redirect(address)
            form = ChatForm(initial={"chat": chat_id})
    context = {"chat": conversation, "history": conversation.history(), "spec": spec_of(agent)}
    response = render_page(request, "engine/chat.html", context | {"form": form}, "chat")
    response["HX-Replace-Url"] = address
    return response
