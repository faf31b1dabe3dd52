"""Working with a dataset's versions: comparing, restoring and copying them."""

from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.http import Http404

from apps.accounts.models import User
from apps.datasets import selectors, services
from apps.datasets.content import same_content
from apps.datasets.models import Dataset, Revision, RevisionQuerySet, Version
from apps.datasets.services import REVISIONS
from apps.grading.switches import check_may_save

Pair = tuple[Revision | None, Revision | None]


@dataclass(frozen=True)
class Difference:
    """Between any two versions. The draft is the version after the latest."""

    dataset: Dataset
    old: int
    new: int

    def _only_in(self, number: int, other: int) -> RevisionQuerySet:
        tasks = Revision.objects.filter(dataset=self.dataset).at(number)
        absent = Q(first_version__gt=other) if other < number else Q(until_version__lte=other)
        # A task that was changed and changed back has two revisions that say the same.
        twin = f"""NOT EXISTS (SELECT FROM {REVISIONS} twin WHERE twin.task_id = {REVISIONS}.task_id
            AND twin.first_version <= %s AND coalesce(twin.until_version > %s, true)
            AND {same_content("twin", REVISIONS)})"""
        return tasks.filter(absent).extra(where=[twin], params=[other, other])

    def _present_in(self, number: int) -> Exists:
        return Exists(Revision.objects.at(number).filter(task_id=OuterRef("task_id")))

    def counts(self) -> selectors.Changes:
        after = self._only_in(self.new, self.old)
        changed = after.filter(self._present_in(self.old)).count()
        return selectors.Changes(
            added=after.count() - changed,
            changed=changed,
            removed=self._only_in(self.old, self.new).count() - changed,
            criteria_changed=self.criteria(self.old) != self.criteria(self.new),
        )

    def criteria(self, number: int) -> list[dict[str, Any]]:
        saved = self.dataset.versions.filter(number=number).first()
        return saved.criteria if saved else self.dataset.draft_criteria if number else []

    def pairs(self, *, after: int, limit: int) -> list[Pair]:
        """Each differing task as it was and as it is, from beyond a position."""
        old, new = (
            {
                task.position: task
                for task in self._only_in(*numbers)
                .filter(position__gt=after)
                .order_by("position")[:limit]
            }
            for numbers in ((self.old, self.new), (self.new, self.old))
        )
        return [(old.get(at), new.get(at)) for at in sorted(old.keys() | new.keys())[:limit]]


def difference(dataset: Dataset, old: int | None, new: int | None) -> Difference:
    """By default, from the latest version to the draft. Version 0 is the empty dataset."""
    new = dataset.draft_version if new is None else new
    old = max(new - 1, 0) if old is None else old
    if max(old, new) > dataset.draft_version:
        raise Http404("No such version.")
    return Difference(dataset, old, new)


@transaction.atomic
def restore(*, version: Version) -> None:
    """Makes the draft equal to a saved version. Tasks keep their identity."""
    dataset = version.dataset
    services.lock(dataset)
    if changes := selectors.unsaved_changes(dataset):
        raise ValidationError(f"Save or discard the unsaved changes first ({changes}).")
    check_may_save(version.criteria, before=dataset.draft_criteria)
    services.retire(
        dataset, selectors.draft_tasks(dataset).filter(first_version__gt=version.number)
    )
    services.copy_revisions(version.tasks().filter(until_version__isnull=False), into=dataset)
    services.drop_reverted_edits(dataset)
    dataset.draft_criteria = version.criteria
    dataset.save(update_fields=["draft_criteria"])


@transaction.atomic
def duplicate(*, dataset: Dataset, owner: User | None, name: str | None = None) -> Dataset:
    """Copies the draft. The copy is saved as its version 1 unless the draft has unsaved changes."""
    services.lock(dataset)
    name = name or f"{dataset.name[:190]} (copy)"
    copy = services.create_dataset(
        workspace=dataset.workspace, owner=owner, name=name, description=dataset.description
    )
    copy.draft_criteria, copy.last_position = dataset.draft_criteria, dataset.last_position
    copy.save()
    copy.workflows.add(*dataset.workflows.all())
    services.copy_revisions(selectors.draft_tasks(dataset), into=copy, task_id="gen_random_uuid()")
    if dataset.latest_version and not selectors.unsaved_changes(dataset):
        message = f"Copied from {dataset.name}, version {dataset.latest_version}"
        services.save_version(dataset=copy, author=owner, message=message)
    return copy
