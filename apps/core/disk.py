"""Refuses bulky writes before the disk fills, since PostgreSQL stops when its log has no room."""

import errno
import shutil

from django.conf import settings
from psycopg.errors import DiskFull

from apps.core.errors import ApiError

MOST_RESERVED = 256 * 1024**2
FULL = "The server's disk is full, so nothing more can be stored. What was stored before is safe."


class DiskFullError(ApiError):
    def __init__(self) -> None:
        super().__init__(507, FULL, "DISK_FULL")


def _usage() -> tuple[int, int, int] | None:
    """Total, used and free bytes. None if the database is not on this machine's disk."""
    return shutil.disk_usage(settings.DATA_DIR) if settings.DATABASE_IS_PRIVATE else None


def free_bytes() -> int | None:
    return usage[2] if (usage := _usage()) else None


def room() -> int | None:
    """Bytes that may still be stored."""
    if not (usage := _usage()):
        return None
    total, _, free = usage
    return free - min(MOST_RESERVED, total // 8)


def check_room(size: int = 0) -> None:
    if (left := room()) is not None and left <= size:
        raise DiskFullError


def is_full(error: BaseException | None) -> bool:
    """Whether this error, or one that caused it, came from a full disk, ours or the database's."""
    if isinstance(error, DiskFull | DiskFullError):
        return True
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and is_full(error.__cause__)
