import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from uuid import UUID

from django.db import connection
from django.db.models import (
    Count,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
)
from django.db.models.functions import Coalesce
from django.db.models.lookups import In
from django.http import Http404
from django.shortcuts import get_object_or_404

from apps.accounts.models import Workspace, WorkspaceQuerySet
from apps.core.paging import PAGE_SIZE, Page, keyset_page
from apps.datasets.content import TaskContent
from apps.datasets.models import Dataset, Revision, RevisionQuerySet, Version

WALKED_AT_ONCE = 200
SAMPLED = 300
# An index of the tasks' words would slow every import, so a request reads only so many.
READ_AT_ONCE = 10_000
SAMPLED_FOR_VALUES = 2000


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
    """Tasks whose prompt, expected answer or metadata holds every word."""
    found = Q()
    for word in words.split()[:20]:
        places = (
            (f"{prefix}{field}__icontains", word) for field in ("prompt", "golden", "metadata")
        )
        found &= Q(*places, _connector=Q.OR)
    return found


def page_of(
    tasks: RevisionQuerySet, wanted: Q, *, cursor: str | None, limit: int = PAGE_SIZE, scope: UUID
) -> Page[Revision]:
    """In a large dataset, a page of matches may be short or empty and yet not the last."""
    # By position alone, so that a task edited during a walk is not met twice.
    paged = partial(keyset_page, order=["position"], scope=scope)
    if wanted and (ahead := paged(tasks, cursor=cursor, limit=1).items):
        positions = tasks.order_by("position").values_list("position", flat=True)
        for last in positions.filter(position__gte=ahead[0].position)[READ_AT_ONCE - 1 :][:1]:
            page = paged(tasks.filter(wanted, position__lte=last), cursor=cursor, limit=limit)
            beyond = paged(tasks.filter(position__gte=last), limit=1).next_cursor
            return Page(page.items, page.next_cursor or beyond)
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
    return (
        get_object_or_404(dataset.versions, number=version).tasks()
        if version
        else draft_tasks(dataset)
    )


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


def metadata_value(key: str, prefix: str = "") -> Func:
    """As text. Django's own key lookups would read `a__b` as a path and `0` as an index."""
    return Func(
        f"{prefix}metadata",
        Value(key),
        function="jsonb_extract_path_text",
        output_field=TextField(),
    )


def with_metadata(conditions: Iterable[str], prefix: str = "") -> Q:
    """Each is `key=value`, or `key=` for none. A key's values are alternatives."""
    wanted: dict[str, list[str]] = defaultdict(list)
    for condition in islice(conditions, 20):
        key, _, value = condition.partition("=")
        wanted[key].append(value)
    return Q(
        *(
            In(Coalesce(metadata_value(key, prefix), Value(""), output_field=TextField()), values)
            for key, values in wanted.items()
        )
    )


def metadata_keys(tasks: QuerySet[Revision]) -> list[str]:
    """The commonest first."""
    source, parameters = tasks.values("metadata").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT key FROM ({source}) tasks, jsonb_object_keys(metadata) key
                GROUP BY key ORDER BY count(*) DESC, key LIMIT 200""",
            parameters,
        )
        return [row[0] for row in cursor.fetchall()]


def sampled_keys(tasks: RevisionQuerySet) -> list[str]:
    """Of the first and the last tasks, which is quick at any size."""
    ends = (tasks.order_by(order)[:SAMPLED] for order in ("position", "-position"))
    return list(dict.fromkeys(key for end in ends for key in metadata_keys(end)))


def span_of(tasks: RevisionQuerySet) -> tuple[int, int]:
    """The first position and the last. On old statistics, MIN and MAX would read every task."""
    positions = tasks.values_list("position", flat=True)
    return positions.earliest("position"), positions.latest("position")


def sample_of(tasks: RevisionQuerySet) -> RevisionQuerySet:
    """From all over, since files are often sorted. The same each time."""
    first, last = span_of(tasks)
    positions = random.Random(0).choices(range(first, last + 1), k=SAMPLED_FOR_VALUES)
    return tasks.filter(position__any=positions)


def metadata_values(tasks: RevisionQuerySet, key: str) -> list[tuple[str, int]]:
    values = tasks.values(
        value=Coalesce(metadata_value(key), Value(""), output_field=TextField())
    ).annotate(tasks=Count("*"))
    return list(values.order_by("-tasks", "value").values_list("value", "tasks")[:50])
