"""Files that tasks carry, stored once in a workspace under an id made from their content."""

import hashlib
import os
import re
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile, SpooledTemporaryFile
from typing import IO, Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from django.http import FileResponse, Http404
from django.utils import timezone
from typing_extensions import TypedDict

from apps.core.disk import check_room
from apps.core.text import storable
from apps.core.uploads import CHUNK, Readable

LARGEST_FILE = 100 * 1024**2
ROOT = "content"
# Storing it again after this long rewrites a file, so that the sweep sees that it is in use.
RENEWED_AFTER = timedelta(hours=1)


class FileRef(TypedDict):
    id: str
    name: str
    size: int


class DurableStorage(FileSystemStorage):
    """A file appears whole or not at all, and is on the disk before anything points at it."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: "File[Any]") -> str:
        path = Path(self.path(name))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            try:
                draft.writelines(content.chunks())
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).replace(path)
            finally:
                Path(draft.name).unlink(missing_ok=True)
        return name


def folder_of(workspace_id: UUID) -> str:
    return f"{ROOT}/{workspace_id.hex}"


def path_of(workspace_id: UUID, file_id: UUID) -> str:
    return f"{folder_of(workspace_id)}/{file_id.hex[:2]}/{file_id.hex}"


def is_newer_than(workspace_id: UUID, file_id: UUID, age: timedelta) -> bool:
    path = path_of(workspace_id, file_id)
    with suppress(FileNotFoundError):
        if default_storage.exists(path):
            return default_storage.get_modified_time(path) > timezone.now() - age
    return False


def file_name(path: str) -> str:
    name = re.sub(r"[\x00-\x1f]", "_", re.split(r"[/\\]", storable(path))[-1].strip())
    return name.encode()[-200:].decode(errors="ignore") if name.strip(".") else "file"


def check_size(name: str, size: int) -> None:
    if size > LARGEST_FILE:
        raise ValidationError(f"“{file_name(name)}” is over the limit of {LARGEST_FILE >> 20} MiB.")


def store(workspace_id: UUID, name: str, stream: Readable) -> FileRef:
    digest = hashlib.sha256(workspace_id.bytes)
    with SpooledTemporaryFile(CHUNK) as spool:
        while chunk := stream.read(CHUNK):
            digest.update(chunk)
            spool.write(chunk)
            check_size(name, spool.tell())
        file_id, size = UUID(bytes=digest.digest()[:16], version=4), spool.tell()
        if not is_newer_than(workspace_id, file_id, RENEWED_AFTER):
            check_room(size)
            default_storage.save(path_of(workspace_id, file_id), File(spool))
    return {"id": str(file_id), "name": file_name(name), "size": size}


def find(workspace_id: UUID, file_id: UUID, name: str) -> FileRef | None:
    path = path_of(workspace_id, file_id)
    if not default_storage.exists(path):
        return None
    return {"id": str(file_id), "name": file_name(name), "size": default_storage.size(path)}


def reuse(workspace_id: UUID, file_id: UUID, name: str) -> FileRef | None:
    """As `find`, for a file that a new row is about to name."""
    found = find(workspace_id, file_id, name)
    if found and not is_newer_than(workspace_id, file_id, RENEWED_AFTER):
        with open_stored(workspace_id, file_id) as content:
            store(workspace_id, name, content)
    return found


def open_stored(workspace_id: UUID, file_id: UUID | str) -> IO[bytes]:
    return default_storage.open(path_of(workspace_id, UUID(str(file_id))))


def as_download(workspace_ids: list[UUID], file_id: UUID, name: str) -> FileResponse:
    """Never with its own content type, or an uploaded page would run as one of ours."""
    for workspace_id in workspace_ids:
        if file := find(workspace_id, file_id, name):
            content = open_stored(workspace_id, file_id)
            return FileResponse(
                content,
                as_attachment=True,
                filename=file["name"],
                content_type="application/octet-stream",
            )
    raise Http404("No such file.")
