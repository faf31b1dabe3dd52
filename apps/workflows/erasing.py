"""Removing the examples that are an end user's own words."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import QuerySet

from apps.accounts.models import Workspace
from apps.core.batches import batched
from apps.core.paging import keyset_walk
from apps.core.secrets import digest
from apps.traces.locks import TURNS_AT_ONCE
from apps.traces.models import Session, Turn
from apps.workflows import versions
from apps.workflows.models import Workflow
from apps.workflows.texts import questions


def forget_examples(
    workspace: Workspace, sessions: QuerySet[Session], names: Collection[str]
) -> int:
    """While the sessions are still there to compare with. Returns how many went."""
    taught = Workflow.objects.within(workspace).exclude(examples=[])
    examples = {text for each in taught.values_list("examples", flat=True) for text in each}
    # An example may have been copied from a title, which is cut short.
    starts = [each for each in examples if each.endswith("…") and len(each) > 1]
    known = {
        key
        for users in taught.values_list("example_users", flat=True)
        for key in users
        if set(users[key]) & set(names)
    }
    theirs = {each for each in examples if digest(each) in known}
    turns = keyset_walk(Turn.objects.filter(session__in=sessions), order=["id"])
    for batch in batched(turns, TURNS_AT_ONCE) if examples else ():
        for _, text in questions(batch):
            theirs |= examples & {text, *(each for each in starts if text.startswith(each[:-1]))}
    if theirs:
        with transaction.atomic():
            versions.lock(workspace.id)
            for workflow in taught.filter(examples__overlap=list(theirs)):
                workflow.examples = [each for each in workflow.examples if each not in theirs]
                users = workflow.example_users
                workflow.example_users = {key: users[key] for key in users.keys() - known}
                workflow.save(update_fields=["examples", "example_users"])
            versions.bump(workspace.id)
    return len(theirs)
