"""One change to many tasks of a draft, each as it is at that moment."""

import json
from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models.expressions import RawSQL

from apps.datasets import drafts, services
from apps.datasets.drafts import REVISIONS
from apps.datasets.models import Dataset, RevisionQuerySet
from apps.datasets.selectors import draft_tasks
from apps.grading.definitions import name_key


@transaction.atomic
def remove_tasks(*, dataset: Dataset, tasks: RevisionQuerySet) -> int:
    services.lock(dataset)
    count = tasks.count()
    with drafts.changing(dataset, tasks):
        drafts.retire(dataset, tasks)
    return count


@transaction.atomic
def set_metadata(*, dataset: Dataset, tasks: RevisionQuerySet, key: str, value: str | None) -> int:
    """With no value it removes the key. Returns how many tasks it changed."""
    if key.lower() == "id":
        raise ValidationError("A task's id comes from its file, and cannot be set in bulk.")
    services.lock(dataset)
    changed = "metadata - %s::text" if value is None else "metadata || %s::jsonb"
    return _rewrite(
        dataset, tasks, "metadata", changed, key if value is None else json.dumps({key: value})
    )


@transaction.atomic
def remove_own_criteria(*, dataset: Dataset, names: Iterable[str]) -> int:
    """From every task, whatever the letter case. Returns how many tasks it changed."""
    if not (unwanted := set(map(name_key, names))):
        return 0
    services.lock(dataset)
    tasks = draft_tasks(dataset).exclude(criteria=[])
    sets = tasks.values_list("criteria", flat=True).distinct()
    spelt = {each["name"] for own in sets for each in own if name_key(each["name"]) in unwanted}
    changed = """(SELECT coalesce(jsonb_agg(own ORDER BY place), '[]')
        FROM jsonb_array_elements(criteria) WITH ORDINALITY listed(own, place)
        WHERE NOT %s::jsonb ? (own ->> 'name'))"""
    return _rewrite(dataset, tasks, "criteria", changed, json.dumps(list(spelt)))


def _rewrite(
    dataset: Dataset, tasks: RevisionQuerySet, column: str, changed: str, argument: str
) -> int:
    """`changed` is SQL for the column's new value, and takes the argument."""
    differing = tasks.extra(where=[f"{column} <> {changed}"], params=[argument])
    count = differing.count()
    saved = differing.filter(first_version__lt=dataset.draft_version)
    # A new id, as any edit gives, so that someone who has the task open is told.
    next_id = RawSQL(f"nextval(pg_get_serial_sequence('{REVISIONS}', 'id'))", [])
    unsaved = differing.filter(first_version=dataset.draft_version)
    with drafts.changing(dataset, differing):
        unsaved.update(id=next_id, **{column: RawSQL(changed, [argument])})
        drafts.copy_revisions(saved, argument, into=dataset, **{column: changed})
        saved.update(until_version=dataset.draft_version)
    return count
