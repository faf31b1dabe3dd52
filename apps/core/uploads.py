from collections.abc import Collection, Iterable
from datetime import timedelta
from tempfile import SpooledTemporaryFile
from typing import Protocol
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.files import File
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.utils import timezone

from apps.core.disk import check_room
from apps.core.models import Upload
from apps.core.text import storable

LARGEST_UPLOAD = 1024**3
KEPT_FOR = timedelta(days=1)
CHUNK = 1024**2
STORED_TIMES = 4  # The file, its rows, their indexes and the database's log.


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def body_stream(request: HttpRequest) -> Readable:
    """Django reads a chunked body, which has no stated length, as empty."""
    is_chunked = not request.headers.get("Content-Length")
    stream: Readable = request.META["wsgi.input"] if is_chunked else request
    return stream


def read_up_to(stream: Readable, size: int) -> bytes:
    chunks = []
    while size > 0 and (chunk := stream.read(min(size, 4 * CHUNK))):
        chunks.append(chunk)
        size -= len(chunk)
    return b"".join(chunks)


def check_upload_size(size: int) -> None:
    if size > LARGEST_UPLOAD:
        raise ValidationError(f"The file is larger than the limit of {LARGEST_UPLOAD >> 30} GiB.")


def store_upload(*, workspace_id: UUID, name: str, stream: Readable, size: int) -> Upload:
    check_upload_size(size)
    check_room(size * STORED_TIMES)
    upload = Upload(workspace_id=workspace_id, name=storable(name)[-255:])
    with SpooledTemporaryFile(CHUNK) as spool:
        while chunk := stream.read(CHUNK):
            spool.write(chunk)
        if spool.tell() != size:
            raise ValidationError("The upload was cut short. Send the file again.")
        upload.file.save(upload.id.hex, File(spool))
    return upload


def get_upload(*, workspace_ids: Collection[UUID], upload_id: UUID) -> Upload:
    return get_object_or_404(Upload, workspace_id__in=workspace_ids, id=upload_id)


def delete_old_uploads() -> None:
    delete_uploads(Upload.objects.filter(created_at__lt=timezone.now() - KEPT_FOR))


def delete_uploads(uploads: Iterable[Upload]) -> None:
    for upload in uploads:
        upload.file.delete(save=False)
        upload.delete()


def waiting_upload(upload_id: UUID) -> Upload:
    """For a job that was started with it, perhaps long ago."""
    if upload := Upload.objects.filter(id=upload_id).first():
        return upload
    raise ValidationError("The uploaded file is gone. Upload it again.")
