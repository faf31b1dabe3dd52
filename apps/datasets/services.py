"""Edits to a dataset. Each locks the dataset, so that a save never catches half of one."""

from collections.abc import Callable, Iterable
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import User, Workspace
from apps.datasets import drafts, expected_files, selectors
from apps.datasets.content import FILE_SIDES, TaskContent, check_files, key_of
from apps.datasets.models import COUNTS, Dataset, Revision, Version
from apps.grading.definitions import Definition, as_stored, name_key, parse_definitions
from apps.grading.switches import check_may_save
from apps.workflows.models import Workflow


class EditConflictError(ValidationError):
    def __init__(self, what: str = "task") -> None:
        super().__init__(
            f"Someone else changed this {what} while you were editing it. "
            "Save again to replace their text with yours."
        )


def lock(dataset: Dataset) -> None:
    dataset.refresh_from_db(from_queryset=Dataset.objects.select_for_update(no_key=True))


def create_dataset(
    *,
    workspace: Workspace,
    owner: User | None,
    name: str,
    description: str = "",
    workflows: Iterable[Workflow] = (),
) -> Dataset:
    dataset = Dataset(workspace=workspace, owner=owner, name=name, description=description)
    dataset.clean_fields(exclude=["owner", "draft_criteria", "archived_at"])
    dataset.save()
    dataset.workflows.add(*workflows)
    return dataset


def describe_dataset(*, dataset: Dataset, name: str, description: str) -> None:
    dataset.name, dataset.description = name, description
    dataset.save(update_fields=["name", "description"])


@transaction.atomic
def archive_dataset(*, actor: Actor, dataset: Dataset) -> None:
    """Hides the dataset. Its versions stay, since past runs show their tasks."""
    audit.record(actor, "dataset.archived", dataset.name, before={"id": dataset.id})
    dataset.archived_at = timezone.now()
    dataset.save(update_fields=["archived_at"])


def unarchive_dataset(*, dataset: Dataset) -> None:
    Dataset.objects.filter(id=dataset.id).update(archived_at=None)


@transaction.atomic
def delete_dataset(*, actor: Actor, dataset: Dataset) -> None:
    """With every version. Only for one that no run has used."""
    before = {"id": dataset.id, "versions": dataset.latest_version}
    audit.record(actor, "dataset.deleted", dataset.name, before=before)
    drafts.delete_unused(Revision.objects.filter(dataset=dataset))
    dataset.delete()


@transaction.atomic
def add_task(*, dataset: Dataset, content: TaskContent) -> Revision:
    check_may_save(content.criteria)
    lock(dataset)
    drafts.append(dataset, [_checked(dataset, content)])
    return selectors.written_in_draft(dataset).get(position=dataset.last_position)


@transaction.atomic
def edit_task(*, task: Revision, content: TaskContent, seen_revision: int) -> Revision:
    dataset = task.dataset
    lock(dataset)
    current = Revision.objects.filter(task_id=task.task_id).current()
    if not current.filter(id=seen_revision).exists():
        raise EditConflictError
    check_may_save(content.criteria, before=task.criteria)
    with drafts.changing(dataset, current):
        drafts.retire(dataset, current)
        Revision.objects.create(
            dataset=dataset,
            task_id=task.task_id,
            position=task.position,
            first_version=dataset.draft_version,
            **_checked(dataset, content)._asdict(),
        )
    return current.get()


@transaction.atomic
def remove_task(*, task: Revision, seen_revision: int) -> None:
    lock(task.dataset)
    current = Revision.objects.filter(task_id=task.task_id).current()
    if current.exclude(id=seen_revision).exists():
        raise ValidationError("Someone else has just changed this task. Look at it again first.")
    with drafts.changing(task.dataset, current):
        drafts.retire(task.dataset, current)


def _checked(dataset: Dataset, content: TaskContent) -> TaskContent:
    if not content.prompt.strip():
        raise ValidationError({"prompt": "A task needs a prompt."})
    for side in FILE_SIDES:
        check_files(getattr(content, side))
    if content.expected_files:
        expected_files.check_task(content.prompt, [*dataset.draft_criteria, *content.criteria])
    return content._replace(key=key_of(content.metadata), golden=content.golden or None)


@transaction.atomic
def set_criteria(*, dataset: Dataset, definitions: Iterable[Definition]) -> None:
    lock(dataset)
    before, dataset.draft_criteria = dataset.draft_criteria, as_stored(definitions)
    check_may_save(dataset.draft_criteria, before=before)
    if added := [each for each in dataset.draft_criteria if each not in before]:
        expected_files.check_tasks(selectors.draft_tasks(dataset), added)
    dataset.save(update_fields=["draft_criteria"])


@transaction.atomic
def put_criterion(
    *, dataset: Dataset, task_id: UUID | None, replacing: str, definition: Definition | None
) -> None:
    """Adds, replaces or (with no definition) removes one criterion of a dataset or a task."""

    def apply(stored: list[dict[str, object]]) -> list[Definition]:
        criteria = parse_definitions(stored)
        names = [name_key(each.name) for each in criteria]
        at = names.index(name_key(replacing)) if name_key(replacing) in names else len(names)
        criteria[at : at + 1] = [definition] if definition else []
        return criteria

    lock(dataset)
    if task_id is None:
        set_criteria(dataset=dataset, definitions=apply(dataset.draft_criteria))
    else:
        change_task(dataset, task_id, lambda c: c._replace(criteria=as_stored(apply(c.criteria))))


@transaction.atomic
def change_task(
    dataset: Dataset, task_id: UUID, change: Callable[[TaskContent], TaskContent]
) -> None:
    """Changes the task as it is now, so that nobody's edit to another part of it is lost."""
    lock(dataset)
    task = selectors.get_task(dataset.workspace, task_id)
    edit_task(task=task, content=change(TaskContent.of(task)), seen_revision=task.id)


@transaction.atomic
def save_version(*, dataset: Dataset, author: User | None, message: str = "") -> Version:
    """Saves the draft. With nothing to save, it returns the latest version."""
    lock(dataset)
    latest, changes = selectors.latest_version(dataset), selectors.unsaved_changes(dataset)
    if latest and not changes:
        return latest
    if not changes.task_count:
        raise ValidationError("Add a task before you save this dataset.")
    tasks = selectors.draft_tasks(dataset)
    expected_files.check_tasks(tasks, dataset.draft_criteria)
    if author and changes.removed:
        counts = {"tasks": changes.removed, "version": dataset.draft_version}
        audit.record_for(
            dataset.workspace.organization_id, author.email, "tasks.removed", dataset.name, **counts
        )
    first, last = selectors.span_of(tasks)
    dataset.latest_version += 1
    dataset.added = dataset.changed = dataset.removed = 0
    dataset.save(update_fields=["latest_version", *COUNTS])
    return dataset.versions.create(
        number=dataset.latest_version,
        message=message,
        author=author,
        criteria=dataset.draft_criteria,
        task_count=changes.task_count,
        first_position=first,
        last_position=last,
        **{name: getattr(changes, name) for name in COUNTS},
    )


@transaction.atomic
def discard_draft(*, actor: Actor, dataset: Dataset, seen: str | None = None) -> None:
    """`seen` is the stamp of the changes that the person was shown."""
    lock(dataset)
    if changes := selectors.unsaved_changes(dataset):
        if seen not in (None, changes.stamp):
            raise ValidationError(
                "The draft has changed since you saw it. Review it, then discard again."
            )
        audit.record(actor, "draft.discarded", dataset.name, before={"unsaved": str(changes)})
    with drafts.changing(dataset):
        drafts.delete_unused(selectors.written_in_draft(dataset))
        selectors.retired_in_draft(dataset).update(until_version=None)
    latest = selectors.latest_version(dataset)
    dataset.draft_criteria = latest.criteria if latest else []
    dataset.save(update_fields=["draft_criteria"])
