from typing import Any

from django import template

from apps.accounts.access import WorkspaceRequest
from apps.accounts.models import Feature
from apps.datasets.tagging import offered

register = template.Library()


@register.inclusion_tag("workflows/filter.html")
def workflow_filter(request: WorkspaceRequest, form: str = "") -> dict[str, Any]:
    """Sets `?workflow=`, and keeps it in the form with this id, or else the one around it."""
    if not request.actor.has(Feature.WORKFLOWS):
        return {}
    choices = list(offered(request.actor, request.workspace))
    given = request.GET.get("workflow", "")
    names = {str(each.id): each.name for each in choices}
    return {"request": request, "form": form, "choices": choices, "chosen": names.get(given, given)}
