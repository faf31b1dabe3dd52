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
    """Has past chats filed again, once the changes stop coming."""
    taxonomies.update(version=F("version") + 1, changed_at=Now(), is_stopped=False)
