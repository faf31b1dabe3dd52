"""Workflows proposed from unclassified chats. `discovering` finds them."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.core.batches import batched
from apps.core.models import Operation
from apps.core.operations import start_operation
from apps.core.secrets import digest
from apps.traces.locks import TURNS_AT_ONCE
from apps.workflows import taxonomy, versions
from apps.workflows.filing import pick_varied
from apps.workflows.labelling import chats, lock_chats, relabel
from apps.workflows.models import Suggestion, Workflow
from apps.workflows.texts import requests_of

DISCOVERY = "workflows.discover"
EXAMPLES = 10
# The least typical members are the likeliest to be there by mistake.
TYPICAL_SHARE = 0.7


def open_suggestions(workspaces: Workspace | Iterable[Workspace]) -> QuerySet[Suggestion]:
    return Suggestion.objects.within(workspaces).filter(is_rejected=False).order_by("-size", "id")


@transaction.atomic
def start_discovery(*, actor: Actor, workspace: Workspace, judge_model: str = "") -> Operation:
    """If one is under way already, that is the one."""
    versions.lock(workspace.id)
    running = Operation.objects.filter(
        workspace_id=workspace.id, kind=DISCOVERY, status=Operation.Status.RUNNING
    )
    return running.first() or start_operation(
        DISCOVERY,
        "Suggest workflows",
        workspace_id=workspace.id,
        user_id=actor.user.id,
        judge_model=judge_model,
    )


def accept(*, actor: Actor, suggestion: Suggestion, name: str = "") -> Workflow:
    workspace, members = suggestion.workspace, suggestion.session_ids
    examples = _examples(suggestion)
    wanted = taxonomy.Description(
        name.strip() or suggestion.name, suggestion.description, list(examples)
    )
    with transaction.atomic():
        versions.lock(workspace.id)
        if not open_suggestions(workspace).filter(id=suggestion.id).delete()[0]:
            raise ValidationError("This suggestion has been accepted, rejected or replaced.")
        workflow = taxonomy.create(actor=actor, workspace=workspace, wanted=wanted)
        workflow.example_users = {digest(text): users for text, users in examples.items()}
        workflow.save(update_fields=["example_users"])
    for some in batched(members, TURNS_AT_ONCE):
        with transaction.atomic():
            versions.lock(workspace.id)
            locked = lock_chats(workspace.id, some)
            relabel(workspace.id, locked, adding=workflow.id)
            versions.bump(workspace.id)
    return workflow


@transaction.atomic
def reject(*, actor: Actor, suggestion: Suggestion) -> None:
    """It is kept, so that its subject is not proposed again."""
    if open_suggestions(suggestion.workspace).filter(id=suggestion.id).update(is_rejected=True):
        suggestion.is_rejected = True
        audit.record(actor, "suggestion.rejected", suggestion.name)


def _examples(suggestion: Suggestion) -> dict[str, list[str]]:
    """Each with the users who said it."""
    kept = chats(suggestion.workspace_id).filter(id__any=suggestion.session_ids)
    still_there = set(kept.values_list("id", flat=True))
    members = [each for each in suggestion.session_ids if each in still_there]
    typical = members[: max(EXAMPLES, round(len(members) * TYPICAL_SHARE))]
    said = requests_of(pick_varied(suggestion.workspace, typical, EXAMPLES))
    users = {each.id: each.facet("user") for each in kept.filter(id__any=said)}
    return {texts[0]: users.get(id, []) for id, texts in said.items() if texts}
