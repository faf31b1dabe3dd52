"""The filter bar that the Traces and Cost pages share. The address holds all its state."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpResponse, HttpResponseBase, HttpResponseRedirect, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET

from apps.accounts.access import View, WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.errors import ApiError
from apps.traces import selectors
from apps.traces.conditions import (
    FACETS,
    LABELS,
    NO_WORKFLOW,
    NUMBERS,
    WORKFLOW,
    check_on,
    field_name,
    is_on,
)
from apps.traces.filters import TraceFilter
from apps.traces.models import Source
from apps.traces.periods import PRESETS
from apps.traces.reach import Reach

KEPT = ("q", "f", "period", "from", "to", "source", "split", "latency")
MENUS = (WORKFLOW, "agent", "model", "user", "environment")


def reach_of(request: WorkspaceRequest) -> Reach:
    return Reach.of(request.actor, request.workspace)


def state_of(request: WorkspaceRequest, **changes: list[str]) -> QueryDict:
    state = QueryDict(mutable=True)
    for name in KEPT:
        if values := list(filter(None, changes.get(name, request.GET.getlist(name)))):
            state.setlist(name, values)
    return state


def filtered(default_period: str) -> Callable[[View], View]:
    """Gives the view its `TraceFilter`, or shows what is wrong with the filter."""

    def decorate(view: View) -> View:
        @wraps(view)
        def with_filter(request: WorkspaceRequest, **arguments: Any) -> HttpResponseBase:
            if "add" in request.GET:
                added = "".join(request.GET.get(name, "") for name in ("add", "is", "value"))
                state = state_of(request, f=[*request.GET.getlist("f"), added])
                return HttpResponseRedirect(f"{request.path}?{state.urlencode()}")
            try:
                wanted = TraceFilter.from_page(
                    reach_of(request), request.GET, default=default_period
                )
                check_on(request.actor, *(each.field for each in wanted.conditions))
                return view(request, wanted, **arguments)
            except (ValidationError, ApiError) as error:
                context = {"problem": error.message}
                if request.htmx:
                    return render(request, "traces/bad_filter.html#problem", context)
                return render(request, "traces/bad_filter.html", context, status=400)

        return with_filter

    return decorate


def filter_bar(request: WorkspaceRequest, wanted: TraceFilter) -> dict[str, Any]:
    state, written = state_of(request), [str(each) for each in wanted.conditions]

    def link(**changes: list[str]) -> str:
        return f"{request.path}?{state_of(request, **changes).urlencode()}"

    no_range = {"from": [""], "to": [""]}
    return {
        "wanted": wanted,
        "zone": timezone.get_current_timezone_name(),
        "state": state.urlencode(),
        "kept": [(name, value) for name, values in state.lists() for value in values],
        "menus": [(field, field_name(field)) for field in MENUS if is_on(request.actor, field)],
        "periods": [(name, link(period=[key], **no_range)) for key, name in PRESETS.items()],
        "sources": [
            (name, link(source=[key])) for key, name in (*Source.choices, ("all", "Everything"))
        ],
        "source_name": dict(Source.choices).get(wanted.source, "Everything"),
        "errors_link": "" if "errors>0" in written else link(f=[*written, "errors>0"]),
        "chips": [
            (
                each.in_words(request.workspace.id),
                link(f=[text for text in written if text != str(each)]),
            )
            for each in wanted.conditions
        ],
        "clear_link": link(f=[], q=[]),
    }


@workspace_access(Capability.READ)
@require_GET
@filtered("90d")
def options(request: WorkspaceRequest, wanted: TraceFilter) -> HttpResponse:
    """The inside of a menu: a field's values, or with no field, the other fields."""
    field, on_cost = request.GET.get("field", ""), request.GET.get("page") == "cost"
    check_on(request.actor, field)
    context = filter_bar(request, wanted) | {
        "field": field,
        "name": field_name(field),
        "is_number": field in NUMBERS,
        "page": "cost" if on_cost else "",
        "action": reverse(
            "traces:cost" if on_cost else "traces:list", args=[request.workspace.slug]
        ),
    }
    if not field:
        metadata = selectors.metadata_fields(selectors.recent_facets(wanted))
        others = [each for each in (*FACETS, *LABELS, *NUMBERS, *metadata) if each not in MENUS]
        context["fields"] = [(each, field_name(each)) for each in others]
    elif field not in NUMBERS:
        known = selectors.options_of(wanted, field)
        recent = selectors.recent_facets(wanted).get(field, []) if known is None else []
        first = [(NO_WORKFLOW.lower(), NO_WORKFLOW)] if field == WORKFLOW else []
        context["values"] = first + (known or [(value, value) for value in recent])
    return render(request, "traces/filters.html#options", context)
