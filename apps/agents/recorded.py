"""Answers that were given elsewhere, and which task each belongs to."""

import json
from collections.abc import Mapping
from io import BytesIO
from typing import Any
from uuid import UUID

from apps.agents.specs import Recorded
from apps.core import stored_files
from apps.core.text import as_text


def store_answers(
    workspace_id: UUID, name: str, *, by_key: Mapping[str, str], by_prompt: Mapping[str, str]
) -> Recorded:
    """`by_prompt` is keyed by the prompt without its outer white space."""
    content = json.dumps([by_key, by_prompt], ensure_ascii=False).encode()
    file = stored_files.store(workspace_id, name, BytesIO(content))
    return Recorded(file_id=UUID(file["id"]), file_name=file["name"])


class RecordedAnswers:
    def __init__(self, workspace_id: UUID, source: Recorded) -> None:
        self.source = source
        self.by_key: dict[str, str] = {}
        self.by_prompt: dict[str, str] = {}
        if source.file_id:
            with stored_files.open_stored(workspace_id, source.file_id) as file:
                self.by_key, self.by_prompt = json.load(file)

    def find(self, key: str, prompt: str, metadata: Mapping[str, Any]) -> str | None:
        if self.source.file_id:
            key = key or as_text(metadata.get("task_id", "")).strip()
            return self.by_key.get(key, self.by_prompt.get(prompt.strip()))
        value = metadata.get(self.source.column)
        return None if value is None else as_text(value)

    @property
    def place(self) -> str:
        return self.source.file_name or f"the column “{self.source.column}”"
