from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Self
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import prefetch_related_objects
from django.shortcuts import get_object_or_404
from ninja import Query
from pydantic import Field, StringConstraints, model_validator

from apps.accounts.api_access import ApiRequest, WorkspaceScope, idempotent
from apps.accounts.models import Workspace
from apps.core.api import Input, OperationOut, Schema, router
from apps.datasets.from_traces import MOST_TURNS
from apps.datasets.selectors import datasets
from apps.feedback import filling, queues, selectors
from apps.feedback.models import Queue
from apps.runs.selectors import runs
from apps.traces import saved_views
from apps.traces.reach import Reach

reads, writes = router("Review queues"), router("Review queues")
QueueName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class QueueOut(Schema):
    id: UUID
    workspace_id: UUID
    name: str
    scorecard_id: UUID
    dataset_id: UUID | None
    reviewers: list[str]
    ratings_needed: int
    sample_percent: float | None = Field(description="Set while it keeps taking new chats")
    answers: int
    ratings_done: int
    created_at: datetime


class QueueChange(Input):
    # The document shows no default from a factory, so a generated client sends none.
    name: QueueName = Field(default_factory=str)
    reviewers: list[str] = Field(default_factory=list, max_length=1000, description="Their emails")
    ratings_needed: int = Field(default_factory=lambda: 1, ge=1, le=queues.MOST_RATINGS_NEEDED)
    dataset_id: UUID | None = None

    def applied_to(self, setup: queues.Setup, workspace: Workspace) -> queues.Setup:
        """Fields left out keep their values."""
        possible = {each.email.lower(): each for each in queues.possible_reviewers(workspace)}
        for email in self.reviewers:
            if email.lower() not in possible:
                raise ValidationError(f"{email[:100]} is not a member here whose role may review.")
        given: dict[str, Any] = {
            "name": self.name,
            "reviewers": {possible[email.lower()] for email in self.reviewers},
            "ratings_needed": self.ratings_needed,
            "dataset": datasets(workspace).find(self.dataset_id) if self.dataset_id else None,
        }
        named = {name.removesuffix("_id") for name in self.model_fields_set}
        return replace(setup, **{name: given[name] for name in named & given.keys()})


class QueueIn(QueueChange):
    name: QueueName
    scorecard_id: UUID
    workspace_id: UUID | None = None


class QueueItemsIn(Input):
    """Give a run, a saved view or traces."""

    run_id: UUID | None = None
    count: int | None = Field(default=None, ge=1, le=filling.MOST_AT_ONCE)
    only_failed: bool = False
    view: str | None = Field(default=None, description="A saved view's name")
    sample_percent: float = Field(default=100, gt=0, le=100)
    keep_adding: bool = False
    trace_ids: list[UUID] | None = Field(default=None, max_length=MOST_TURNS)

    @model_validator(mode="after")
    def has_one_source(self) -> Self:
        if sum(each is not None for each in (self.run_id, self.view, self.trace_ids)) != 1:
            raise ValueError("Give one of runId, view and traceIds.")
        if not self.run_id and (self.count or self.only_failed):
            raise ValueError("count and onlyFailed go with runId.")
        if self.view is None and (self.keep_adding or self.sample_percent != 100):
            raise ValueError("samplePercent and keepAdding go with view.")
        return self


class QueueItemsOut(Schema):
    added: int | None = Field(description="Null while the operation adds them")
    operation: OperationOut | None


def _described(found: Sequence[Queue]) -> list[QueueOut]:
    standings = queues.standings(found)
    prefetch_related_objects(found, "assignments__reviewer")
    return [
        QueueOut(
            **vars(queue),
            reviewers=sorted(each.reviewer.email for each in queue.assignments.all()),
            answers=standings[queue.id].answers,
            ratings_done=standings[queue.id].done,
        )
        for queue in found
    ]


def _queue(request: ApiRequest, queue_id: UUID) -> Queue:
    return selectors.queues(request.auth.workspaces).find(queue_id)


@reads.get("/queues", response=list[QueueOut])
def list_queues(request: ApiRequest, scope: Query[WorkspaceScope]) -> list[QueueOut]:
    return _described(list(selectors.queues(scope.workspaces(request.auth)).order_by("-id")))


@reads.get("/queues/{queue_id}", response=QueueOut)
def get_queue(request: ApiRequest, queue_id: UUID) -> QueueOut:
    return _described([_queue(request, queue_id)])[0]


@writes.post("/queues", response={201: QueueOut})
@idempotent
def create_queue(request: ApiRequest, body: QueueIn) -> QueueOut:
    workspace = request.auth.workspace(body.workspace_id)
    usable = selectors.scorecards(request.auth, [workspace])
    queue = Queue(workspace=workspace, scorecard=get_object_or_404(usable, id=body.scorecard_id))
    setup = body.applied_to(queues.Setup("", [], 1, None), workspace)
    return _described([queues.save_queue(actor=request.auth, queue=queue, setup=setup)])[0]


@writes.patch("/queues/{queue_id}", response=QueueOut)
def update_queue(request: ApiRequest, queue_id: UUID, body: QueueChange) -> QueueOut:
    queue = _queue(request, queue_id)
    setup = body.applied_to(queues.setup_of(queue), queue.workspace)
    return _described([queues.save_queue(actor=request.auth, queue=queue, setup=setup)])[0]


@writes.post("/queues/{queue_id}/items", response={201: QueueItemsOut})
@idempotent
def add_queue_items(request: ApiRequest, queue_id: UUID, body: QueueItemsIn) -> QueueItemsOut:
    """An answer that is in the queue already is left as it is."""
    actor, queue = request.auth, _queue(request, queue_id)
    reach = Reach.of(actor, queue.workspace)
    if body.run_id:
        run = runs(queue.workspace).find(body.run_id)
        count = filling.add_attempts(
            queue=queue, run=run, count=body.count, only_failed=body.only_failed
        )
        return QueueItemsOut(added=count, operation=None)
    if body.view is not None:
        views = saved_views.visible(reach)
        added = filling.sample_filter(
            actor=actor,
            queue=queue,
            query=get_object_or_404(views, name=body.view).query,
            percent=body.sample_percent,
            keep_adding=body.keep_adding,
        )
    else:
        turns = reach.turns().filter(trace_id__any=body.trace_ids)
        if unknown := set(body.trace_ids or ()) - set(turns.values_list("trace_id", flat=True)):
            raise ValidationError(f"There is no trace {unknown.pop().hex}.")
        added = filling.add_turns(actor=actor, queue=queue, turns=turns)
    if isinstance(added, int):
        return QueueItemsOut(added=added, operation=None)
    return QueueItemsOut(added=None, operation=OperationOut.model_validate(added))


@writes.delete("/queues/{queue_id}", response=QueueOut)
def archive_queue(request: ApiRequest, queue_id: UUID) -> QueueOut:
    """Its ratings are kept."""
    queue = _queue(request, queue_id)
    queues.archive_queue(actor=request.auth, queue=queue)
    return _described([queue])[0]
