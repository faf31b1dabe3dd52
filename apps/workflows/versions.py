"""Whoever changes a workspace's workflows or their labels locks its taxonomy first."""

from uuid import UUID

from django.db.models import F, QuerySet
from django.db.models.functions import Now

from apps.workflows.models import Taxonomy


def lock(workspace_id: UUID) -> Taxonomy:
    """Before any session."""
    return Taxonomy.objects.select_for_update().get_or_create(workspace_id=workspace_id)[0]


def bump(workspace_id: UUID) -> None:
    bump_all(Taxonomy.objects.filter(workspace_id=workspace_id))


def bump_all(taxonomies: QuerySet[Taxonomy]) -> None:
    """Has past chats filed again from the top, once the changes stop coming."""
    _raise(taxonomies, walk_version=F("applied_version"), total=0)


def note_decision(workspace_id: UUID) -> None:
    """It changes little for other chats, so a walk that is under way ends before the next."""
    _raise(Taxonomy.objects.filter(workspace_id=workspace_id))


def _raise(taxonomies: QuerySet[Taxonomy], **changes: object) -> None:
    taxonomies.update(version=F("version") + 1, changed_at=Now(), is_stopped=False, **changes)
