"""Working with a dataset's versions: comparing, restoring and copying them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.http import Http404

from apps.accounts.models import User
from apps.core.keeping import kept
from apps.core.subqueries import select_from
from apps.datasets import drafts, selectors, services
from apps.datasets.content import same_content
from apps.datasets.drafts import REVISIONS
from apps.datasets.models import Counted, Dataset, Revision, RevisionQuerySet, Version
from apps.grading.switches import check_may_save

# `twin` is the same task as a given version has it.
IS_TWIN = """twin.task_id = {}.task_id
    AND twin.first_version <= %s AND coalesce(twin.until_version > %s, true)"""
Pair = tuple[Revision | None, Revision | None]


@dataclass(frozen=True)
class Difference:
    """Between any two versions. The draft is the version after the latest."""

    dataset: Dataset
    old: int
    new: int

    @cached_property
    def _saved(self) -> dict[int, Version]:
        found = self.dataset.versions.filter(number__in=(self.old, self.new))
        return {each.number: each for each in found}

    def _revisions_only_in(self, number: int, other: int) -> RevisionQuerySet:
        if number in (0, other):
            return Revision.objects.none()
        saved = self._saved.get(number)
        tasks = saved.tasks() if saved else selectors.draft_tasks(self.dataset)
        # Listed, since an index gives the tasks of a single version already in order.
        between = range(min(number, other) + 1, max(number, other) + 1)
        absent = Q(first_version__in=between) if other < number else Q(until_version__in=between)
        return tasks.filter(absent)

    def _only_in(self, number: int, other: int) -> RevisionQuerySet:
        # A task that was changed and changed back has two revisions that say the same.
        differs = f"""NOT EXISTS (SELECT FROM {REVISIONS} twin
            WHERE {IS_TWIN.format(REVISIONS)} AND {same_content("twin", REVISIONS)})"""
        return self._revisions_only_in(number, other).extra(where=[differs], params=[other, other])

    def _size(self, number: int) -> int:
        return number and selectors.size_at(self.dataset, number if number in self._saved else None)

    def counts(self) -> selectors.Changes:
        old, new = sorted((self.old, self.new))
        growth = self._size(new) - self._size(old)
        if new == old + 1:
            step: Counted = self._saved.get(new, self.dataset)
            added, changed = step.added, step.changed
        elif old in (0, new):
            added, changed = growth, 0
        else:
            edits = None if new in self._saved else self.dataset.edits
            state = ("dataset difference", self.dataset.id, old, new, edits)
            added, changed = kept(state, lambda: self._added_and_changed(old, new))
        removed = added - growth
        if self.new < self.old:
            added, removed = removed, added
        return selectors.Changes(
            added, changed, removed, self.criteria(self.old) != self.criteria(self.new)
        )

    def _added_and_changed(self, old: int, new: int) -> tuple[int, int]:
        query = f"""SELECT count(*) - count(twin.id),
                count(twin.id) FILTER (WHERE NOT ({same_content("twin", "task")}))
            FROM result task LEFT JOIN {REVISIONS} twin ON {IS_TWIN.format("task")}"""
        ((added, changed),) = select_from(self._revisions_only_in(new, old), query, old, old)
        return added, changed

    def criteria(self, number: int) -> list[dict[str, Any]]:
        saved = self._saved.get(number)
        return saved.criteria if saved else self.dataset.draft_criteria if number else []

    def page(self, *, after: int, limit: int) -> tuple[list[Pair], int | None]:
        """Each differing task as it was and as it is, and the `after` of the next page."""

        def by_position(number: int, other: int) -> dict[int, Revision]:
            tasks = self._only_in(number, other).filter(position__gt=after).order_by("position")
            return {task.position: task for task in tasks[: limit + 1]}

        old, new = by_position(self.old, self.new), by_position(self.new, self.old)
        positions = sorted(old.keys() | new.keys())
        pairs = [(old.get(at), new.get(at)) for at in positions[:limit]]
        return pairs, positions[limit - 1] if len(positions) > limit else None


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
    with drafts.changing(dataset):
        drafts.retire(
            dataset, selectors.draft_tasks(dataset).filter(first_version__gt=version.number)
        )
        drafts.copy_revisions(version.tasks().filter(until_version__isnull=False), into=dataset)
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
    with drafts.changing(copy):
        drafts.copy_revisions(
            selectors.draft_tasks(dataset), into=copy, task_id="gen_random_uuid()"
        )
    if dataset.latest_version and not selectors.unsaved_changes(dataset):
        message = f"Copied from {dataset.name}, version {dataset.latest_version}"
        services.save_version(dataset=copy, author=owner, message=message)
    return copy
