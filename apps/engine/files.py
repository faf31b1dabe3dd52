"""A task's files, as agents and judges get them."""

import asyncio
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import NamedTuple
from uuid import UUID

from apps.core import stored_files
from apps.core.stored_files import FileRef
from apps.engine.failures import CallError, Cause

MOST_BYTES = 256 * 1024**2
Folder = dict[str, bytes]


class TaskFiles(NamedTuple):
    """For criteria. The tested agent gets a `Question`, which has only the input files."""

    workspace_id: UUID
    input: Sequence[FileRef] = ()
    expected: Sequence[FileRef] = ()
    output: Sequence[FileRef] = ()

    async def load(self) -> dict[str, Folder]:
        sides = {"input": self.input, "expected": self.expected, "output": self.output}
        return {side: await load_files(self.workspace_id, files) for side, files in sides.items()}


def read_files(workspace_id: UUID, files: Sequence[FileRef]) -> Folder:
    if sum(file["size"] for file in files) > MOST_BYTES:
        raise CallError(Cause.REFUSED, f"The files are over the limit of {MOST_BYTES >> 20} MiB.")
    folder = {}
    for file in files:
        try:
            with stored_files.open_stored(workspace_id, file["id"]) as content:
                folder[file["name"]] = content.read()
        except FileNotFoundError:
            raise CallError(Cause.SETUP, f"The stored file “{file['name']}” is missing.") from None
    return folder


async def load_files(workspace_id: UUID, files: Sequence[FileRef]) -> Folder:
    return await asyncio.to_thread(read_files, workspace_id, files) if files else {}


async def store_files(workspace_id: UUID, folder: Mapping[str, bytes]) -> list[FileRef]:
    def store() -> list[FileRef]:
        return [
            {**stored_files.store(workspace_id, name, BytesIO(content)), "name": name}
            for name, content in sorted(folder.items())
        ]

    return await asyncio.to_thread(store) if folder else []
