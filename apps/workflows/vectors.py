"""Chats as vectors: a row for each message, the main request first.

A `Meaning`'s source is the size that its session had, then a digest of each row's text.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING
from uuid import UUID

import numpy as np
from django.db import transaction

from apps.core.bulk import copy_models
from apps.traces.locks import TURNS_AT_ONCE
from apps.traces.models import Session
from apps.workflows.labelling import lock_chats
from apps.workflows.meaning.space import Vectors
from apps.workflows.models import Meaning
from apps.workflows.texts import FIRST_TURNS, LAST_TURNS, requests_of

if TYPE_CHECKING:
    from apps.workflows.embedder import Model

STORED_AS = np.dtype("<f2")
NEEDED = ("turn_count", "call_count", "listed_at")  # Of a session.


def unpack(meaning: Meaning) -> Vectors:
    rows = np.frombuffer(meaning.vectors, STORED_AS).astype(np.float32)
    return rows.reshape(meaning.source.count(" "), -1 if len(rows) else 0)


def batches(sessions: Iterable[Session]) -> Iterator[list[Session]]:
    """Each has few enough messages that other work does not wait long for it."""
    batch: list[Session] = []
    size = 0
    for session in sessions:
        batch.append(session)
        size += min(max(session.turn_count, 1), FIRST_TURNS + LAST_TURNS)
        if size >= TURNS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Reading:
    """Some chats' vectors. Only messages that have none stored go to the model."""

    def __init__(self, model: "Model", sessions: Sequence[Session]) -> None:
        sizes = {each.id: f"{each.turn_count}/{each.call_count}" for each in sessions}
        found = Meaning.objects.filter(session_id__any=list(sizes), model=model.id)
        stored = {each.session_id: each for each in found}
        current = {id for id, each in stored.items() if each.source.split()[0] == sizes[id]}
        said = requests_of([each for each in sizes if each not in current])
        rows = {
            digest: row
            for each in stored.values()
            if each.session_id in said
            for digest, row in zip(each.source.split()[1:], unpack(each), strict=True)
        }
        digests = {text: _digest(text) for texts in said.values() for text in texts}
        unread = [text for text, digest in digests.items() if digest not in rows]
        rows.update(zip(map(digests.__getitem__, unread), model.embed(unread), strict=True))
        self.new = {
            session_id: Meaning(
                session_id=session_id,
                model=model.id,
                vectors=np.array([rows[digests[text]] for text in texts], STORED_AS).tobytes(),
                source=" ".join([sizes[session_id], *(digests[text] for text in texts)]),
            )
            for session_id, texts in said.items()
        }
        self.rows: dict[UUID, Vectors] = {
            session_id: unpack(each) for session_id, each in (stored | self.new).items()
        }

    def store(self, locked: Sequence[Session]) -> None:
        if new := [self.new[each.id] for each in locked if each.id in self.new]:
            Meaning.objects.filter(session_id__any=[each.session_id for each in new]).delete()
            copy_models(new)


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def read_and_store(
    model: "Model", workspace_id: UUID, sessions: Sequence[Session]
) -> dict[UUID, Vectors]:
    """Leaves out the chats that hold no text."""
    reading = Reading(model, sessions)
    if reading.new:
        with transaction.atomic():
            reading.store(lock_chats(workspace_id, reading.new))
    return {session_id: rows for session_id, rows in reading.rows.items() if len(rows)}
