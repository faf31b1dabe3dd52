from collections.abc import Collection
from datetime import timedelta
from tempfile import SpooledTemporaryFile
from typing import Protocol
from uuid import UUID

from django.core.exceptions import ValidationError
from django.core.files import File
from django.shortcuts import get_object_or_404
from django.utils import timezone

from apps.core.models import Upload
from apps.core.text import storable

LARGEST_UPLOAD = 1024**3
KEPT_FOR = timedelta(days=1)
CHUNK = 1024**2


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def store_upload(*, workspace_id: UUID, name: str, stream: Readable, size: int) -> Upload:
    if size > LARGEST_UPLOAD:
        raise ValidationError(f"The file is larger than the limit of {LARGEST_UPLOAD >> 30} GiB.")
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
    for upload in Upload.objects.filter(created_at__lt=timezone.now() - KEPT_FOR):
        upload.file.delete(save=False)
        upload.delete()
