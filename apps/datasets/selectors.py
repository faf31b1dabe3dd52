import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from django.db.models import (
    OuterRef,
    Q,
    QuerySet,
    Subquery,
)
from django.http import Http404
from django.shortcuts import get_object_or_404

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.core.paging import PAGE_SIZE, Page, keyset_page
from apps.datasets.content import TaskContent
from apps.datasets.models import Dataset, Revision, RevisionQuerySet, Version

WALKED_AT_ONCE = 200
# An index of the tasks' words would slow every import, so a request reads only so many.
READ_AT_ONCE = 10_000


def datasets(workspaces: Workspace | Iterable[Workspace]) -> WorkspaceQuerySet[Dataset]:
    return Dataset.objects.within(workspaces).filter(archived_at=None)


def with_saved_size(found: WorkspaceQuerySet[Dataset]) -> QuerySet[Dataset]:
    latest = Version.objects.filter(dataset=OuterRef("id"), number=OuterRef("latest_version"))
    return found.annotate(saved_tasks=Subquery(latest.values("task_count")))


def latest_version(dataset: Dataset) -> Version | None:
    return dataset.versions.filter(number=dataset.latest_version).first()


def draft_tasks(dataset: Dataset) -> RevisionQuerySet:
    return Revision.objects.filter(dataset=dataset).current()


def get_task(workspaces: Workspace | Iterable[Workspace], task_id: UUID) -> Revision:
    tasks = Revision.objects.filter(dataset__in=datasets(workspaces), task_id=task_id).current()
    for task in tasks.select_related("dataset"):
        return task
    raise Http404("No such task.")


def mentioning(words: str) -> Q:
    """Tasks whose prompt, expected answer or metadata holds every word."""
    found = Q()
    for word in words.split()[:20]:
        places = ((f"{field}__icontains", word) for field in ("prompt", "golden", "metadata"))
        found &= Q(*places, _connector=Q.OR)
    return found


def page_of(
    tasks: RevisionQuerySet, wanted: Q, *, cursor: str | None, limit: int = PAGE_SIZE, scope: UUID
) -> Page[Revision]:
    """In a large dataset, a page of matches may be short or empty and yet not the last."""
    # By position alone, so that a task edited during a walk is not met twice.
    paged = partial(keyset_page, order=["position"], scope=scope)
    if wanted and (ahead := paged(tasks, cursor=cursor, limit=1).items):
        rest = tasks.filter(position__gte=ahead[0].position).order_by("position")
        if last := rest.values_list("position", flat=True)[READ_AT_ONCE - 1 :].first():
            page = paged(tasks.filter(wanted, position__lte=last), cursor=cursor, limit=limit)
            cursor_at_last = paged(tasks.filter(position__gte=last), limit=1).next_cursor
            return Page(page.items, page.next_cursor or cursor_at_last)
    return paged(tasks.filter(wanted), cursor=cursor, limit=limit)


@dataclass(frozen=True)
class Changes:
    """What one version, or the draft, has that another does not."""

    added: int
    changed: int
    removed: int
    criteria_changed: bool

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed or self.criteria_changed)

    def __str__(self) -> str:
        counts = {"added": self.added, "changed": self.changed, "removed": self.removed}
        parts = [f"{count:,} {verb}" for verb, count in counts.items() if count]
        return ", ".join(parts + ["criteria changed"] * self.criteria_changed)


@dataclass(frozen=True)
class Unsaved(Changes):
    task_count: int  # Of the whole draft.
    stamp: str  # Differs after any further edit.


def unsaved_changes(dataset: Dataset) -> Unsaved:
    saved = latest_version(dataset)
    state = (dataset.latest_version, dataset.edits, dataset.draft_criteria)
    return Unsaved(
        added=dataset.added,
        changed=dataset.changed,
        removed=dataset.removed,
        criteria_changed=dataset.draft_criteria != (saved.criteria if saved else []),
        task_count=(saved.task_count if saved else 0) + dataset.added - dataset.removed,
        stamp=hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:16],
    )


def written_in_draft(dataset: Dataset) -> RevisionQuerySet:
    return Revision.objects.filter(dataset=dataset, first_version=dataset.draft_version)


def retired_in_draft(dataset: Dataset) -> RevisionQuerySet:
    return Revision.objects.filter(dataset=dataset, until_version=dataset.draft_version)


def tasks_at(dataset: Dataset, version: int | None) -> RevisionQuerySet:
    """With no version, the draft."""
    if version:
        return get_object_or_404(dataset.versions, number=version).tasks()
    return draft_tasks(dataset)


def size_at(dataset: Dataset, version: int | None) -> int:
    if version:
        return get_object_or_404(dataset.versions, number=version).task_count
    return unsaved_changes(dataset).task_count


def walk(tasks: RevisionQuerySet) -> Iterator[tuple[UUID, TaskContent]]:
    """In order, a few at a time, since one task may hold megabytes."""
    rows = tasks.order_by("position").values_list("position", "task_id", *TaskContent._fields)
    position = 0
    while batch := list(rows.filter(position__gt=position)[:WALKED_AT_ONCE]):
        position = batch[-1][0]
        yield from ((task_id, TaskContent(*content)) for _, task_id, *content in batch)


def span_of(tasks: RevisionQuerySet) -> tuple[int, int]:
    """The first position and the last. On old statistics, MIN and MAX would read every task."""
    positions = tasks.values_list("position", flat=True)
    return positions.earliest("position"), positions.latest("position")
