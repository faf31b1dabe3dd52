"""Applies today's prices to past calls, in every workspace and in the runs that made them."""

from collections.abc import Iterator
from datetime import datetime

from django.urls import reverse

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import Workspace
from apps.core.models import Operation
from apps.core.operations import Progress, start_operation
from apps.core.text import counted
from apps.runs.costs import refresh_costs
from apps.traces import repricing


def start_repricing(*, actor: Actor, workspace: Workspace, since: datetime | None) -> Operation:
    audit.record(actor, "calls.repriced", actor.organization.name, after={"since": since})
    return start_operation(
        "reprice",
        "Reprice past calls",
        workspace_id=workspace.id,
        user_id=actor.user.id,
        since=since,
    )


def reprice(started_in: Workspace, since: datetime | None) -> Iterator[Progress]:
    workspaces = list(started_in.organization.workspaces.all())
    total = sum(repricing.turns_since(workspace, since).count() for workspace in workspaces)
    done = changed = 0
    for workspace in workspaces:
        for turns, calls in repricing.reprice(workspace, since):
            done, changed = done + turns, changed + calls
            yield Progress(done, total)
        refresh_costs(workspace=workspace, since=since)
    path = reverse("traces:cost", args=[started_in.slug])
    yield Progress(total, total, f"The price of {counted(changed, 'call')} changed.", path)
