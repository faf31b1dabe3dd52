"""Removing stored files that no row names."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.core.files.storage import default_storage
from django.utils import timezone

from apps.core.models import UnusedFile
from apps.core.stored_files import RENEWED_AFTER, ROOT, folder_of, is_newer_than, path_of

# Longer than any transaction that copies a file's id, and than any backup.
GRACE = timedelta(days=1)
STORED_NAME = re.compile(r"[0-9a-f]{32}")
MENTION = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def workspaces_with_files() -> set[UUID]:
    return _ids(_listed(ROOT)[0])


def sweep(workspace_id: UUID, naming: Iterable[str]) -> None:
    """`naming` is the text of everything that can name a file, and is read at most once."""
    unused = {str(each) for each in _stored(workspace_id)}
    for text in naming if unused else ():
        unused.difference_update(MENTION.findall(text))
    ids = set(map(UUID, unused))
    marks = UnusedFile.objects.filter(workspace_id=workspace_id)
    found_at = dict(marks.values_list("id", "found_at"))
    marks.filter(id__any=list(found_at.keys() - ids)).delete()
    new = (UnusedFile(id=each, workspace_id=workspace_id) for each in ids - found_at.keys())
    UnusedFile.objects.bulk_create(new, batch_size=1000, ignore_conflicts=True)
    due = marks.filter(found_at__lt=timezone.now() - GRACE)
    for file_id in due.values_list("id", flat=True):
        if not is_newer_than(workspace_id, file_id, GRACE + RENEWED_AFTER):
            default_storage.delete(path_of(workspace_id, file_id))
            marks.filter(id=file_id).delete()


def remove_all(workspace_id: UUID) -> None:
    """For a workspace that is being deleted."""
    _remove_folder(folder_of(workspace_id))
    UnusedFile.objects.filter(workspace_id=workspace_id).delete()


def _remove_folder(folder: str) -> None:
    folders, files = _listed(folder)
    for inner in folders:
        _remove_folder(f"{folder}/{inner}")
    for name in files:
        default_storage.delete(f"{folder}/{name}")
    if folders or files:
        default_storage.delete(folder)


def _stored(workspace_id: UUID) -> set[UUID]:
    folder = folder_of(workspace_id)
    return _ids(name for inner in _listed(folder)[0] for name in _listed(f"{folder}/{inner}")[1])


def _listed(folder: str) -> tuple[list[str], list[str]]:
    with suppress(FileNotFoundError):
        return default_storage.listdir(folder)
    return [], []


def _ids(names: Iterable[str]) -> set[UUID]:
    return {UUID(name) for name in names if STORED_NAME.fullmatch(name)}
