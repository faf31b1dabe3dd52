"""Writing what the server exports to files."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from evals_site.client.command import file_errors

if TYPE_CHECKING:
    from evals_site.client.connection import Server


def save_download(server: Server, source: str, path: Path, /, **query: Any) -> int:
    """Returns the file's size."""
    # Through a temporary file, so that a failed download leaves the old file alone.
    with file_errors("write", path), TemporaryFile() as whole:
        server.download(source, whole, **query)
        size = whole.tell()
        whole.seek(0)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(whole, file)
    return size
