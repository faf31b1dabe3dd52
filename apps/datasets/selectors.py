from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.http import Http404

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.datasets.models import Dataset, Revision, RevisionQuerySet, Version

TASK_ORDER = ("position", "id")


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


def mentioning(words: str, prefix: str = "") -> Q:
    """Tasks whose prompt or expected answer holds every word."""
    found = Q()
    for word in words.split()[:20]:
        in_prompt, in_golden = (Q((f"{prefix}{f}__icontains", word)) for f in ("prompt", "golden"))
        found &= in_prompt | in_golden
    return found


@dataclass(frozen=True)
class Changes:
    """What the draft has that the latest version does not."""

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


def unsaved_changes(dataset: Dataset) -> Changes:
    written, retired = written_in_draft(dataset), retired_in_draft(dataset)
    changed = retired.filter(Exists(written.filter(task_id=OuterRef("task_id")))).count()
    saved = latest_version(dataset)
    return Changes(
        added=written.count() - changed,
        changed=changed,
        removed=retired.count() - changed,
        criteria_changed=dataset.draft_criteria != (saved.criteria if saved else []),
    )


def written_in_draft(dataset: Dataset) -> RevisionQuerySet:
    return Revision.objects.filter(dataset=dataset, first_version=dataset.draft_version)


def retired_in_draft(dataset: Dataset) -> RevisionQuerySet:
    return Revision.objects.filter(dataset=dataset, until_version=dataset.draft_version)


def changed_in_draft(dataset: Dataset) -> RevisionQuerySet:
    """One revision for each task that differs: the new one, or the old one if it was removed."""
    written = written_in_draft(dataset)
    replaced = Exists(written.filter(task_id=OuterRef("task_id")))
    return written | retired_in_draft(dataset).filter(~replaced)
