import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from uuid import UUID

from django.db import connection
from django.db.models import (
    Count,
    Exists,
    Func,
    Max,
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
from apps.datasets.content import TaskContent
from apps.datasets.models import Dataset, Revision, RevisionQuerySet, Version

TASK_ORDER = ("position", "id")
WALKED_AT_ONCE = 200
SAMPLED = 300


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


@dataclass(frozen=True)
class Changes:
    """What the draft has that the latest version does not."""

    added: int
    changed: int
    removed: int
    criteria_changed: bool
    stamp: str = ""  # Differs after any further edit.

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
    totals, gone = written.aggregate(count=Count("*"), last=Max("id")), retired.count()
    state = (dataset.latest_version, totals, gone, dataset.draft_criteria)
    return Changes(
        stamp=hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:16],
        added=totals["count"] - changed,
        changed=changed,
        removed=gone - changed,
        criteria_changed=dataset.draft_criteria != (saved.criteria if saved else []),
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


def metadata_values(tasks: RevisionQuerySet, key: str) -> list[tuple[str, int]]:
    values = tasks.values(
        value=Coalesce(metadata_value(key), Value(""), output_field=TextField())
    ).annotate(tasks=Count("*"))
    return list(values.order_by("-tasks", "value").values_list("value", "tasks")[:50])
