"""A person's word on a chat. It shows at once, stands over everything, and teaches the filing."""

from collections.abc import Iterable
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Count

from apps.accounts.actors import Actor
from apps.traces.locks import TURNS_AT_ONCE
from apps.workflows import taxonomy, versions
from apps.workflows.labelling import MOST_WORKFLOWS_A_CHAT, lock_chats, relabel
from apps.workflows.models import Decision, Workflow

MOST_AT_ONCE = TURNS_AT_ONCE


@transaction.atomic
def decide(
    *,
    actor: Actor,
    workflow: Workflow,
    session_ids: Iterable[UUID],
    belongs: bool,
    is_sampled: bool = False,
) -> int:
    """Returns how many chats it decided on."""
    ids = list(dict.fromkeys(session_ids))
    if not 0 < len(ids) <= MOST_AT_ONCE:
        raise ValidationError(f"Choose from 1 to {MOST_AT_ONCE} chats.")
    taxonomy.lock_active(workflow)
    sessions = lock_chats(workflow.workspace_id, ids)
    if missing := set(ids) - {each.id for each in sessions}:
        raise ValidationError(f"This workspace has no real chat {missing.pop()}.")
    if belongs:
        _check_room(workflow, ids)
    shared = {"workspace_id": workflow.workspace_id, "workflow": workflow, "author": actor.user}
    Decision.objects.bulk_create(
        [
            Decision(session_id=each, belongs=belongs, is_sampled=is_sampled, **shared)
            for each in ids
        ],
        update_conflicts=True,
        unique_fields=["workflow", "session"],
        # A match that was drawn at random still was, when someone changes their mind about it.
        update_fields=["belongs", "author", *(["is_sampled"] if is_sampled else [])],
    )
    relabel(workflow.workspace_id, sessions)
    versions.note_decision(workflow.workspace_id)
    return len(ids)


@transaction.atomic
def undo(*, actor: Actor, workflow: Workflow, session_id: UUID) -> None:
    """Leaves the chat to rules and meaning again."""
    taxonomy.lock_active(workflow)
    sessions = lock_chats(workflow.workspace_id, [session_id])
    for decision in workflow.decisions.filter(session_id=session_id):
        decision.delete()
        # A sampled one was a match, so it need not wait for the walk to be one again.
        relabel(
            workflow.workspace_id, sessions, adding=workflow.id if decision.is_sampled else None
        )
        versions.note_decision(workflow.workspace_id)


def _check_room(workflow: Workflow, session_ids: list[UUID]) -> None:
    others = Decision.objects.filter(
        session_id__any=session_ids, belongs=True, workflow__archived_at=None
    ).exclude(workflow=workflow)
    counts = others.values("session_id").annotate(count=Count("id"))
    if counts.filter(count__gte=MOST_WORKFLOWS_A_CHAT).exists():
        raise ValidationError(
            f"A chat is in at most {MOST_WORKFLOWS_A_CHAT} workflows. Take it out of one first."
        )
