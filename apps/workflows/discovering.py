"""Finding what the unclassified chats are about."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from uuid import UUID

import numpy as np
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.urls import reverse

from apps.accounts.models import Workspace
from apps.core.models import Operation
from apps.core.operations import Progress, complete
from apps.core.text import counted
from apps.traces.models import UNCLASSIFIED, Session
from apps.traces.selectors import SESSION_ORDER
from apps.workflows import selectors, suggestions, vectors
from apps.workflows.embedder import Model
from apps.workflows.labelling import chats, labels
from apps.workflows.meaning.discovery import SAME_SUBJECT
from apps.workflows.meaning.embedding import ModelError
from apps.workflows.meaning.phrases import MAX_TEXTS
from apps.workflows.meaning.space import Vectors, unit
from apps.workflows.models import Suggestion
from apps.workflows.naming import Namer
from apps.workflows.texts import requests_of

MOST_CHATS = 5000
# A group is one that was rejected if this share of its chats were in one.
SAME_CHATS = 0.5


def discover(work: Operation, workspace: Workspace) -> Iterator[Progress]:
    is_filed = Exists(labels(workspace.id).exclude(ref=UNCLASSIFIED).filter(session=OuterRef("id")))
    unfiled = chats(workspace.id).filter(~is_filed).only(*vectors.NEEDED)
    sessions = list(unfiled.order_by(*SESSION_ORDER)[:MOST_CHATS])
    try:
        groups = (yield from _groups(Model(), workspace, sessions)) if sessions else []
    except ModelError as error:
        raise ValidationError(f"Suggestions need the embedding model. {error}") from None

    namer = Namer(workspace, work.arguments["judge_model"])
    taken = list(selectors.workflows(workspace).values_list("name", flat=True))
    for done in namer.name([_requests(group[:MAX_TEXTS]) for group in groups], taken):
        yield Progress(done, len(groups), f"Naming {counted(len(groups), 'group')}.")

    summary = (
        f"Found {counted(len(groups), 'suggestion')} "
        f"in {counted(len(sessions), 'unclassified chat')}. {namer.problem}"
    )
    path = reverse("overview:workflow_suggestions", args=[workspace.slug])
    with transaction.atomic():
        suggestions.open_suggestions(workspace).delete()
        Suggestion.objects.bulk_create(
            Suggestion(workspace=workspace, session_ids=group, size=len(group), **named._asdict())
            for group, named in zip(groups, namer.names, strict=True)
        )
        result = {"suggestions": len(groups), "chats": len(sessions)}
        complete(work, Progress(len(sessions), len(sessions), summary.strip(), path, result))


def _groups(
    model: Model, workspace: Workspace, sessions: Sequence[Session]
) -> Generator[Progress, None, list[list[UUID]]]:
    requests: dict[UUID, Vectors] = {}
    done = 0
    for batch in vectors.batches(sessions):
        yield Progress(done, len(sessions), "Reading chats.")
        requests |= _main_requests(model, workspace, batch)
        done += len(batch)
    ids = [each.id for each in sessions if each.id in requests]
    groups = model.discover(np.array([requests[each] for each in ids]))
    return _not_rejected(model, workspace, [[ids[row] for row in g] for g in groups], requests)


def _main_requests(
    model: Model, workspace: Workspace, sessions: Sequence[Session]
) -> dict[UUID, Vectors]:
    read = vectors.read_and_store(model, workspace.id, sessions)
    return {session_id: rows[0] for session_id, rows in read.items()}


def _not_rejected(
    model: Model, workspace: Workspace, groups: list[list[UUID]], requests: Mapping[UUID, Vectors]
) -> list[list[UUID]]:
    """Neither the same chats, nor newer chats on the same subject."""

    def centre(rows: list[Vectors]) -> Vectors:
        return unit(model.space.centre(np.array(rows)).sum(axis=0))

    members: set[UUID] = set()
    subjects = []
    for rejected in Suggestion.objects.within(workspace).filter(is_rejected=True):
        members.update(rejected.session_ids)
        typical = chats(workspace.id).filter(id__any=rejected.session_ids[:MAX_TEXTS])
        if rows := _main_requests(model, workspace, list(typical.only(*vectors.NEEDED))):
            subjects.append(centre(list(rows.values())))

    def was_rejected(group: list[UUID]) -> bool:
        own = centre([requests[each] for each in group])
        return len(members.intersection(group)) >= SAME_CHATS * len(group) or any(
            own @ subject >= SAME_SUBJECT for subject in subjects
        )

    return [group for group in groups if not was_rejected(group)]


def _requests(session_ids: Sequence[UUID]) -> list[str]:
    return [texts[0] for texts in requests_of(session_ids).values() if texts]
