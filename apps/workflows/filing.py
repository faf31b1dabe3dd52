"""How filing stands, for pages and the API. The work itself is in `worker`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from uuid import UUID

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from apps.accounts.models import Workspace
from apps.accounts.services import switches
from apps.workflows import selectors, versions
from apps.workflows.models import Meaning, ModelState, Taxonomy, Unfiled

T = TypeVar("T")
MOST_COMPARED = 5000


@dataclass(frozen=True)
class Walk:
    """Applying the latest changes to past chats. Its total is 0 until it has begun."""

    done: int
    total: int
    seconds_left: float | None
    is_stopped: bool


@dataclass(frozen=True)
class Status:
    workspace: Workspace
    model: str
    is_loaded: bool  # With no problem either, no worker has loaded it yet.
    problem: str
    walk: Walk | None  # None once past chats have caught up.

    @cached_property
    def waiting(self) -> int:
        """New chats. Few pages ask, and after an import there are many."""
        unfiled = Unfiled.objects.filter(workspace=self.workspace)
        return unfiled.values("turn__session_id").distinct().count()


def model_name() -> str:
    return switches().embedding_model or str(settings.EMBEDDING_MODEL)


def status(workspace: Workspace) -> Status:
    name = model_name()
    state = ModelState.objects.filter(name=name).first()
    behind = Taxonomy.objects.filter(workspace=workspace, version__gt=F("applied_version")).first()
    return Status(
        workspace=workspace,
        model=name,
        is_loaded=bool(state and not state.problem),
        problem=state.problem if state else "",
        walk=_walk(behind) if behind and selectors.workflows(workspace).exists() else None,
    )


def _walk(taxonomy: Taxonomy) -> Walk:
    if not taxonomy.is_walking:
        return Walk(0, 0, None, taxonomy.is_stopped)
    done, total, left = taxonomy.done, max(taxonomy.total, taxonomy.done), None
    if done and taxonomy.walk_started_at and not taxonomy.is_stopped:
        left = (timezone.now() - taxonomy.walk_started_at).total_seconds() / done * (total - done)
    return Walk(done, total, left, taxonomy.is_stopped)


def stop_walk(workspace: Workspace) -> None:
    """New chats are still filed. The next change starts it again."""
    Taxonomy.objects.filter(workspace=workspace).update(is_stopped=True)


def restart_walk(workspace: Workspace) -> None:
    """A stopped walk goes on from where it was. Otherwise every past chat is filed again."""
    taxonomy, _ = Taxonomy.objects.get_or_create(workspace=workspace)
    if taxonomy.is_stopped and taxonomy.version > taxonomy.applied_version:
        Taxonomy.objects.filter(workspace=workspace).update(is_stopped=False)
    else:
        versions.bump(workspace.id)


def pick_varied(workspace: Workspace, session_ids: Iterable[UUID], count: int) -> list[UUID]:
    """The chats least like each other. Those with no vectors get their share, evenly spread."""
    import numpy as np

    from apps.workflows.meaning.discovery import varied
    from apps.workflows.vectors import unpack

    ids = list(dict.fromkeys(session_ids))
    if count >= len(ids) or count < 1:
        return ids[: max(count, 0)]
    ids = _spread(ids, max(count, MOST_COMPARED))
    by_model: dict[str, dict[UUID, Meaning]] = defaultdict(dict)
    for each in Meaning.objects.filter(session_id__any=ids, session__workspace=workspace):
        if each.vectors:
            by_model[each.model][each.session_id] = each
    stored = max(by_model.values(), key=len, default={})
    known = [each for each in ids if each in stored]
    rows = np.array([unpack(stored[each])[0] for each in known])
    picked = [known[index] for index in varied(rows, round(count * len(known) / len(ids)))]
    return picked + _spread([each for each in ids if each not in stored], count - len(picked))


def _spread(items: list[T], count: int) -> list[T]:
    count = min(count, len(items))
    return [items[place * len(items) // count] for place in range(count)]
