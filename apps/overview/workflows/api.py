from datetime import datetime
from uuid import UUID

from django.utils import timezone
from ninja import Query
from pydantic import Field

from apps.accounts.api_access import ApiRequest, idempotent
from apps.accounts.models import Capability, Feature
from apps.benchmarks.selectors import usual_judge_model
from apps.core.api import Input, Name, OperationOut, Schema, router
from apps.core.errors import ApiError
from apps.datasets.schemas import DatasetOut
from apps.overview.workflows import samples, usage
from apps.traces.filters import TraceFilter
from apps.traces.reach import Reach
from apps.traces.schemas import TraceQuery, Window
from apps.workflows.api import WorkflowAuth
from apps.workflows.schemas import InWorkspace
from apps.workflows.selectors import workflows
from apps.workflows.suggestions import start_discovery

reads, writes = router("Workflows"), router("Workflows")
reads.auth = WorkflowAuth(Capability.READ, Feature.WORKFLOWS)
writes.auth = WorkflowAuth(Capability.WRITE, Feature.WORKFLOWS)


class UsageRow(Schema):
    id: UUID
    name: str
    chats: int
    share: float | None
    chats_before: int = Field(description="In the period before, which is as long")
    change: float | None
    chats_over_time: list[int]
    cost_usd: float | None = Field(validation_alias="cost")
    cost_per_chat_usd: float | None = Field(validation_alias="cost_per_chat")
    unpriced_calls: int
    error_rate: float | None = Field(description="The share of chats with an error")
    rated: int
    satisfaction: float | None
    graded: int
    monitor_failure_rate: float | None


class UsageOut(Schema):
    items: list[UsageRow]
    unclassified: UsageRow
    total_chats: int
    starts: list[datetime] = Field(description="Where each bucket of chatsOverTime starts")
    window: Window


class DiscoveryIn(InWorkspace):
    judge_model: str | None = Field(
        default=None,
        max_length=300,
        description="Gets example chats, to name the groups. Empty for none. "
        "Default: that of the latest evaluation that has one",
    )


class Discovery(OperationOut):
    workspace_id: UUID


class SampleIn(Input):
    name: Name | None = Field(default=None, description="Default: the workflow's")
    size: int = Field(default=samples.USUAL_SIZE, ge=1, le=samples.LARGEST_SIZE)
    since: str | None = Field(default=None, alias="from", description="Default: 90 days ago")
    until: str | None = Field(default=None, alias="to")


class BuiltDataset(DatasetOut):
    failures: int = Field(description="How many of the first tasks are of chats that went wrong")


@reads.get("/workflows/usage", response=UsageOut)
def get_workflow_usage(request: ApiRequest, query: Query[TraceQuery]) -> UsageOut:
    """The Workflows page's figures, busiest first, for the chats that the filters find."""
    with timezone.override("UTC"):
        wanted = query.wanted(request.auth)
        rows = usage.usage_of(wanted, workflows(wanted.workspaces).only("name"))
    *items, unclassified = usage.in_order(rows, "-chats")
    return UsageOut(
        items=items,
        unclassified=unclassified,
        total_chats=unclassified.all_chats,
        starts=wanted.period.starts,
        window=Window.of(wanted.period),
    )


@writes.post("/workflows/discover", response={201: Discovery})
@idempotent
def discover_workflows(request: ApiRequest, body: DiscoveryIn) -> Discovery:
    """Proposes workflows from the unclassified chats. Follow it at `/operations/{id}`."""
    workspace = request.auth.workspace(body.workspace_id)
    model = usual_judge_model(workspace) if body.judge_model is None else body.judge_model
    work = start_discovery(actor=request.auth, workspace=workspace, judge_model=model)
    if work.user_id != request.auth.user.id:
        raise ApiError(409, "Someone else is finding suggestions now. List them when it ends.")
    return Discovery.model_validate(work)


@writes.post("/workflows/{workflow_id}/datasets", response={201: BuiltDataset})
@idempotent
def build_dataset(request: ApiRequest, workflow_id: UUID, body: SampleIn) -> BuiltDataset:
    """A new dataset whose draft is a varied sample of the workflow's chats, failures first."""
    workflow = workflows(request.auth.workspaces).find(workflow_id)
    period = TraceQuery.model_validate({"from": body.since, "to": body.until}).period()
    built = samples.build_dataset(
        actor=request.auth,
        workflow=workflow,
        wanted=TraceFilter(Reach.of(request.auth, workflow.workspace), period),
        name=body.name or workflow.name,
        size=body.size,
    )
    return BuiltDataset.of(built.dataset, failures=built.failures)
