"""An admin's pages that reach across apps: prices, the monthly cap, and erasing an end user."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.agents import services
from apps.agents.forms import PriceForm
from apps.agents.prices import PriceBook
from apps.core.days import midnight
from apps.core.forms import posted
from apps.core.pages import go_to
from apps.overview import erasure
from apps.overview.forms import EraseForm, RepriceForm
from apps.overview.repricing import start_repricing
from apps.runs.forms import MonthlyCapForm
from apps.runs.monthly_cap import month_of, set_monthly_cap
from apps.traces.removal import sessions_of_user
from apps.traces.selectors import unpriced_models

LISTED_TASKS = 200


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def prices(request: WorkspaceRequest) -> HttpResponse:
    organization, slug = request.actor.organization, request.workspace.slug
    is_reprice, model = "reprice" in request.POST, request.GET.get("model", "")
    existing = organization.prices.filter(model=model.lower()).first()
    is_cap, month = "monthly_cap" in request.POST, month_of(request.workspace)
    price = None if is_reprice or is_cap else posted(request)
    form = PriceForm(price, instance=existing, initial={"model": model})
    cap = MonthlyCapForm(request.POST if is_cap else None, initial={"monthly_cap": month.limit})
    reprice = RepriceForm(request.POST if is_reprice else None)
    if form.is_valid():
        services.set_price(actor=request.actor, **form.cleaned_data)
        messages.success(
            request, "Saved. New calls use this price; past calls keep theirs until you reprice."
        )
        return go_to(request, "overview:prices", slug)
    if reprice.is_valid():
        since = reprice.cleaned_data["since"] and midnight(reprice.cleaned_data["since"])
        started = start_repricing(actor=request.actor, workspace=request.workspace, since=since)
        return go_to(request, "accounts:operation", slug, started.id)
    if cap.is_valid():
        limit = cap.cleaned_data["monthly_cap"]
        set_monthly_cap(actor=request.actor, workspace=request.workspace, limit=limit)
        messages.success(request, "Saved the cap." if limit else "This workspace has no cap now.")
        return go_to(request, "overview:prices", slug)
    book, now = PriceBook.of(organization.id), timezone.now()
    context = {
        "form": form,
        "reprice": reprice,
        "cap": cap,
        "month": month,
        "prices": organization.prices.order_by("model"),
        "unpriced": [
            (name, calls, bool(name and book.rates("", [name], now)))
            for name, calls in unpriced_models(request.actor.workspaces)
        ],
    }
    return render(request, "overview/prices.html", context)


@workspace_access(Capability.ADMINISTER)
@require_POST
def delete_price(request: WorkspaceRequest, price_id: UUID) -> HttpResponse:
    price = get_object_or_404(request.actor.organization.prices, id=price_id)
    services.delete_price(actor=request.actor, price=price)
    return go_to(request, "overview:prices", request.workspace.slug)


@workspace_access(Capability.ADMINISTER)
@require_http_methods(["GET", "POST"])
def erase(request: WorkspaceRequest) -> HttpResponse:
    """It posts even to look someone up, which keeps their id out of addresses and logs."""
    form, workspace = EraseForm(posted(request)), request.workspace
    if not form.is_valid():
        return render(request, "overview/erase.html", {"form": form})
    user_id = form.cleaned_data["user_id"]
    if "confirmed" in request.POST:
        started = erasure.start_erasure(
            actor=request.actor,
            workspace=workspace,
            user_id=user_id,
            blank_tasks="blank" in request.POST,
        )
        return go_to(request, "accounts:operation", workspace.slug, started.id)
    sessions = sessions_of_user(workspace, user_id)
    tasks = (
        erasure.copied_tasks(workspace, user_id, sessions)
        .order_by("task_id", "-id")
        .distinct("task_id")
    )
    context = {
        "form": form,
        "user_id": user_id,
        "sessions": sessions.count(),
        "feedback": erasure.feedback_of_user(workspace, user_id).count(),
        "task_count": tasks.count(),
        "tasks": tasks.select_related("dataset")[:LISTED_TASKS],
    }
    return render(request, "overview/erase.html", context)
