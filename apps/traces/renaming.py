"""Labels hold the name of what made them, so they follow when that is renamed."""

from collections.abc import Iterable, Iterator
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import transaction
from django.db.models import QuerySet

from apps.accounts.models import Workspace
from apps.core.locks import lock_keys
from apps.core.models import Operation
from apps.core.operations import Progress, start_operation
from apps.traces.models import Label

RENAMING = "traces.rename_labels"
AT_ONCE = 2000


def _labels(workspace_id: UUID, kind: str, ref: UUID) -> QuerySet[Label]:
    return Label.objects.filter(workspace_id=workspace_id, kind=kind, ref=ref)


def rename_labels(workspaces: Iterable[Workspace], kind: str, source: Any) -> None:
    """To the name that `source` was saved with. Where there are many, a worker does it."""
    lock_keys([source.id.int])
    for workspace in workspaces:
        labels = _labels(workspace.id, kind, source.id)
        if not labels[AT_ONCE:].exists():
            labels.update(name=source.name)
            continue
        start_operation(
            RENAMING,
            f"Rename {source.name} on its traces",
            workspace_id=workspace.id,
            user_id=None,
            label_kind=kind,
            model=source._meta.label,
            ref=source.id,
        )


def rename_in_batches(work: Operation) -> Iterator[Progress]:
    ref, sources = UUID(work.arguments["ref"]), apps.get_model(work.arguments["model"]).objects
    labels = _labels(work.workspace_id, work.arguments["label_kind"], ref)
    ids = list(labels.order_by("-id").values_list("id", flat=True))
    for start in range(0, len(ids), AT_ONCE):
        with transaction.atomic():
            # The name is read each time, or this could undo a later rename.
            lock_keys([ref.int])
            for name in sources.filter(id=ref).values_list("name", flat=True):
                Label.objects.filter(id__any=ids[start : start + AT_ONCE]).update(name=name)
        yield Progress(min(start + AT_ONCE, len(ids)), len(ids))
