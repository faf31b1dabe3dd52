"""Matching chats by meaning, as taught by a workspace's workflows and its people's decisions."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from uuid import UUID

import numpy as np
from django.db.models import Q

from apps.workflows import vectors
from apps.workflows.embedder import Model
from apps.workflows.labelling import chats
from apps.workflows.meaning.classifier import Filer, Lessons
from apps.workflows.meaning.space import Vectors
from apps.workflows.models import Decision, Taxonomy, Workflow

MOST_DECISIONS = 5000  # The latest teach. All of them stand.
KEPT_SECONDS = 3600
# Each message is one more chance of a stray match, so another message's must be this likely.
CONVINCING = 0.6


@dataclass
class Matcher:
    model_id: str
    version: int
    filer: Filer[UUID]
    examples: dict[str, Vectors]  # So that a change embeds only what is new.
    used_at: float = field(default_factory=time.monotonic)

    def match(self, rows: Mapping[UUID, Vectors]) -> dict[UUID, list[UUID]]:
        """Each chat's workflows, best first."""
        said = [each for each in rows.values() if len(each)]
        filed = iter(self.filer.file(np.vstack(said)) if said else ())
        return {chat: _combined(list(islice(filed, len(each)))) for chat, each in rows.items()}


def _combined(messages: list[list[tuple[UUID, float]]]) -> list[UUID]:
    total: dict[UUID, float] = defaultdict(float)
    for place, matches in enumerate(messages):
        for workflow_id, confidence in matches:
            if place == 0 or confidence >= CONVINCING or workflow_id in total:
                total[workflow_id] += confidence
    return sorted(total, key=lambda each: -total[each])


_matchers: dict[UUID, Matcher] = {}


def matcher_for(model: Model, taxonomy: Taxonomy) -> Matcher:
    matcher = _matchers.get(taxonomy.workspace_id)
    if matcher and matcher.model_id != model.id:
        matcher = None
    if not matcher or matcher.version != taxonomy.version:
        matcher = _teach(model, taxonomy, matcher.examples if matcher else {})
    matcher.used_at = time.monotonic()
    _matchers[taxonomy.workspace_id] = matcher
    return matcher


def forget_unused() -> None:
    for workspace_id, matcher in list(_matchers.items()):
        if time.monotonic() - matcher.used_at > KEPT_SECONDS:
            _matchers.pop(workspace_id, None)


def _teach(model: Model, taxonomy: Taxonomy, known: dict[str, Vectors]) -> Matcher:
    texts = _texts(taxonomy.workspace_id)
    needed = {text for each in texts.values() for text in each}
    new = list(needed - known.keys())
    known = {text: known[text] for text in needed & known.keys()}
    known.update(zip(new, model.embed(new), strict=True))
    written = {key: np.array([known[text] for text in each]) for key, each in texts.items()}
    decided = _decided(model, taxonomy.workspace_id, written)
    lessons = {
        key: Lessons(np.vstack([rows, *decided[key, True]]), np.array(decided[key, False]))
        for key, rows in written.items()
    }
    return Matcher(model.id, taxonomy.version, Filer(model.space, lessons), known)


def _texts(workspace_id: UUID) -> dict[UUID, list[str]]:
    """A merged workflow's name and description go on teaching the one that it joined."""
    texts: dict[UUID, list[str]] = defaultdict(list)
    teaching = Q(archived_at=None) | Q(merged_into__isnull=False, merged_into__archived_at=None)
    for each in Workflow.objects.filter(teaching, workspace_id=workspace_id).order_by("id"):
        said = (each.name.replace("_", " "), each.description, *each.examples)
        texts[each.merged_into_id or each.id] += filter(None, said)
    return texts


def _decided(
    model: Model, workspace_id: UUID, written: Mapping[UUID, Vectors]
) -> dict[tuple[UUID, bool], list[Vectors]]:
    """Of each chat, the message that is most like the workflow: the decision was about that."""
    latest = Decision.objects.filter(workflow_id__any=list(written)).order_by("-id")
    decisions = list(latest.values_list("workflow_id", "belongs", "session_id")[:MOST_DECISIONS])
    sessions = chats(workspace_id).filter(id__any=[chat for _, _, chat in decisions])
    rows: dict[UUID, Vectors] = {}
    for batch in vectors.batches(sessions.only(*vectors.NEEDED)):
        rows |= vectors.read_and_store(model, workspace_id, batch)
    found: dict[tuple[UUID, bool], list[Vectors]] = defaultdict(list)
    for workflow_id, belongs, session_id in decisions:
        if (said := rows.get(session_id)) is not None:
            nearest = (said @ written[workflow_id].T).max(axis=1).argmax()
            found[workflow_id, belongs].append(said[nearest])
    return found
