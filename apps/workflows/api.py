from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.http import HttpRequest
from ninja import Query

from apps.accounts.actors import Actor
from apps.accounts.api_access import ApiRequest, KeyAuth, WorkspaceScope, idempotent
from apps.accounts.models import Capability, Feature
from apps.core.api import router
from apps.core.errors import ApiError
from apps.traces.reach import Reach
from apps.workflows import decisions, filing, schemas, suggestions, taxonomy
from apps.workflows.models import Suggestion, Workflow
from apps.workflows.schemas import FilingOut, SuggestionOut, WorkflowOut

SHOWN_EXAMPLES = 5


class WorkflowAuth(KeyAuth):
    """Examples and suggestions come from everyone's chats, so they take more than the key."""

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        actor = super().authenticate(request, token)
        is_read = self.capability == Capability.READ
        if not (actor.sees_workflows if is_read else actor.manages_workflows):
            needed = Capability.READ_TRACES if is_read else Capability.MANAGE_WORKFLOWS
            message = f"The role of the API key's owner lacks “{needed.label}”."
            raise ApiError(403, message, "TASK_CAPABILITY_MISSING")
        return actor


reads, writes = router("Workflows"), router("Workflows")
reads.auth = WorkflowAuth(Capability.READ, Feature.WORKFLOWS)
writes.auth = WorkflowAuth(Capability.WRITE, Feature.WORKFLOWS)


def _workflow(request: ApiRequest, workflow_id: UUID) -> Workflow:
    return Workflow.objects.within(request.auth.workspaces).find(workflow_id)


def _suggestion(request: ApiRequest, suggestion_id: UUID) -> Suggestion:
    return Suggestion.objects.within(request.auth.workspaces).find(suggestion_id)


def _described(actor: Actor, found: Sequence[Suggestion]) -> list[SuggestionOut]:
    typical = {each.id: each.session_ids[:SHOWN_EXAMPLES] for each in found}
    shown = Reach.of(actor).sessions().filter(id__any=[id for e in typical.values() for id in e])
    titles = dict(shown.values_list("id", "title"))
    return [
        SuggestionOut(
            **vars(each), examples=[titles[id] for id in typical[each.id] if id in titles]
        )
        for each in found
    ]


@reads.get("/workflows", response=list[WorkflowOut])
def list_workflows(request: ApiRequest, query: Query[schemas.WorkflowQuery]) -> list[Workflow]:
    found = Workflow.objects.within(query.workspaces(request.auth))
    return list(found.filter(archived_at__isnull=not query.archived).order_by("name", "id"))


@reads.get("/workflows/filing", response=FilingOut)
def get_filing(request: ApiRequest, where: Query[schemas.InWorkspace]) -> filing.Status:
    """How far filing has got, and whether the embedding model can be used."""
    return filing.status(request.auth.workspace(where.workspace_id))


@reads.get("/workflows/suggestions", response=list[SuggestionOut])
def list_suggestions(request: ApiRequest, scope: Query[WorkspaceScope]) -> list[SuggestionOut]:
    """Those that are still open, largest first."""
    found = suggestions.open_suggestions(scope.workspaces(request.auth))
    return _described(request.auth, list(found))


@reads.get("/workflows/{workflow_id}", response=WorkflowOut)
def get_workflow(request: ApiRequest, workflow_id: UUID) -> Workflow:
    return _workflow(request, workflow_id)


@writes.post("/workflows", response={201: WorkflowOut})
@idempotent
def create_workflow(request: ApiRequest, body: schemas.WorkflowIn) -> WorkflowOut:
    workspace = request.auth.workspace(body.workspace_id)
    wanted = body.applied_to(taxonomy.Description(""))
    made = taxonomy.create(actor=request.auth, workspace=workspace, wanted=wanted)
    return WorkflowOut.model_validate(made)


@writes.patch("/workflows/{workflow_id}", response=WorkflowOut)
def update_workflow(
    request: ApiRequest, workflow_id: UUID, body: schemas.WorkflowChange
) -> Workflow:
    workflow = _workflow(request, workflow_id)
    with transaction.atomic():
        taxonomy.lock_active(workflow)  # So that what is left out is not put back as it was.
        wanted = body.applied_to(taxonomy.Description.of(workflow))
        taxonomy.change(actor=request.auth, workflow=workflow, wanted=wanted)
    return workflow


@writes.delete("/workflows/{workflow_id}", response=WorkflowOut)
def archive_workflow(request: ApiRequest, workflow_id: UUID) -> Workflow:
    workflow = _workflow(request, workflow_id)
    taxonomy.archive(actor=request.auth, workflow=workflow)
    return workflow


@writes.post("/workflows/{workflow_id}/restore", response=WorkflowOut)
def restore_workflow(request: ApiRequest, workflow_id: UUID) -> Workflow:
    workflow = _workflow(request, workflow_id)
    taxonomy.restore(actor=request.auth, workflow=workflow)
    return workflow


@writes.post("/workflows/{workflow_id}/merge", response=WorkflowOut)
def merge_workflow(request: ApiRequest, workflow_id: UUID, body: schemas.MergeIn) -> Workflow:
    """Archives this workflow, and answers with the one that it joined."""
    workflow, into = _workflow(request, workflow_id), _workflow(request, body.into_id)
    taxonomy.merge(actor=request.auth, workflow=workflow, into=into)
    return into


@writes.post("/workflows/{workflow_id}/decisions", response=schemas.DecisionsOut)
def decide_chats(
    request: ApiRequest, workflow_id: UUID, body: schemas.DecisionsIn
) -> schemas.DecisionsOut:
    """Says that chats belong to it, or that they do not. That stands over rules and meaning."""
    workflow = _workflow(request, workflow_id)
    count = decisions.decide(actor=request.auth, workflow=workflow, **vars(body))
    return schemas.DecisionsOut(decided=count)


@writes.post("/workflows/suggestions/{suggestion_id}/accept", response={201: WorkflowOut})
@idempotent
def accept_suggestion(
    request: ApiRequest, suggestion_id: UUID, body: schemas.AcceptIn
) -> WorkflowOut:
    suggestion = _suggestion(request, suggestion_id)
    made = suggestions.accept(actor=request.auth, suggestion=suggestion, name=body.name)
    return WorkflowOut.model_validate(made)


@writes.post("/workflows/suggestions/{suggestion_id}/reject", response=SuggestionOut)
def reject_suggestion(request: ApiRequest, suggestion_id: UUID) -> SuggestionOut:
    """Its subject is not proposed again."""
    suggestion = _suggestion(request, suggestion_id)
    suggestions.reject(actor=request.auth, suggestion=suggestion)
    return _described(request.auth, [suggestion])[0]
