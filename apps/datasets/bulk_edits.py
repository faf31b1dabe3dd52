"""One change to many tasks of a draft, each as it is at that moment."""

import json

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models.expressions import RawSQL

from apps.datasets import services
from apps.datasets.models import Dataset, RevisionQuerySet
from apps.datasets.services import REVISIONS


@transaction.atomic
def remove_tasks(*, dataset: Dataset, tasks: RevisionQuerySet) -> int:
    services.lock(dataset)
    count = tasks.count()
    services.retire(dataset, tasks)
    return count


@transaction.atomic
def set_metadata(*, dataset: Dataset, tasks: RevisionQuerySet, key: str, value: str | None) -> int:
    """With no value it removes the key. Returns how many tasks it changed."""
    if key.lower() == "id":
        raise ValidationError("A task's id comes from its file, and cannot be set in bulk.")
    services.lock(dataset)
    changed = "metadata - %s::text" if value is None else "metadata || %s::jsonb"
    argument = key if value is None else json.dumps({key: value})
    differing = tasks.extra(where=[f"metadata <> {changed}"], params=[argument])
    count = differing.count()
    saved = differing.filter(first_version__lt=dataset.draft_version)
    # A new id, as any edit gives, so that someone who has the task open is told.
    next_id = RawSQL(f"nextval(pg_get_serial_sequence('{REVISIONS}', 'id'))", [])
    unsaved = differing.filter(first_version=dataset.draft_version)
    unsaved.update(id=next_id, metadata=RawSQL(changed, [argument]))
    services.copy_revisions(saved, argument, into=dataset, metadata=changed)
    saved.update(until_version=dataset.draft_version)
    services.drop_reverted_edits(dataset)
    return count
