from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.traces.models import SavedView
from apps.traces.reach import Reach


def visible(reach: Reach) -> WorkspaceQuerySet[SavedView]:
    """A view may name an end user, so it takes the right to all traces."""
    return SavedView.objects.within(reach.workspaces if reach.is_whole else []).order_by("name")


def save(workspace: Workspace, name: str, query: str) -> SavedView:
    found = SavedView.objects.update_or_create
    view: SavedView = found(workspace=workspace, name=name, defaults={"query": query})[0]
    return view


def delete(actor: Actor, view: SavedView) -> None:
    audit.record(actor, "saved_view.deleted", view.name)
    view.delete()
