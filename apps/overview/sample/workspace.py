"""Fills the sample workspace through the same services as anyone else. Workers do the rest."""

from itertools import islice

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Deployment, Workspace
from apps.accounts.services import create_workspace, first_organization, switches
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design, save_benchmark
from apps.core.operations import start_operation
from apps.datasets import drafts
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.datasets.models import Dataset
from apps.grading.definitions import ExactMatch, LlmJudge
from apps.overview.sample import shop
from apps.overview.sample.bookkeeping import evaluate_bookkeepers
from apps.overview.sample.chats import month_of_chats
from apps.overview.sample.help_desks import evaluate_help_desks
from apps.overview.sample.live_work import add_monitor
from apps.overview.sample.prices import add_prices
from apps.overview.sample.python_criterion import set_up_python_criterion
from apps.overview.sample.skill import evaluate_skill
from apps.runs.services import RunOptions, start_run
from apps.traces import saved_views
from apps.traces.intake import take_in

COURTEOUS = LlmJudge(
    name="Courteous", instructions="The answer is kind to the customer.", output="pass_fail"
)
CRITERIA = (ExactMatch(name="Right amount", match="number", weight=2), COURTEOUS)
JUDGE_MODEL = "sample:courtesy-judge"
CLERKS = ("sample:basic-clerk", "sample:careful-clerk", "sample:hasty-clerk")


@transaction.atomic
def add_sample_workspace() -> None:
    organization = first_organization()
    if not (switches().sample_removed_at or organization.workspaces.filter(is_sample=True)):
        workspace = create_workspace(organization=organization, name="Sample shop", is_sample=True)
        add_prices(organization)
        take_in(workspace, month_of_chats(timezone.now()))
        saved_views.save(workspace, "Failed lookups", "f=tool%3Dlookup_order&f=errors%3E0")
        if switches().task_engine != Deployment.TaskEngine.PLAIN:
            # First, since forms offer the latest judge model, and theirs reads only files.
            evaluate_bookkeepers(workspace)
            evaluate_skill(_evaluate_clerks(workspace))
            evaluate_help_desks(workspace)
            requests = islice(shop.refund_requests(seed=4), 20)
            set_up_python_criterion(workspace, map(_task, requests), CLERKS)
            add_monitor(workspace, COURTEOUS, JUDGE_MODEL)
            start_operation(
                "sample.finish",
                "Finish the sample workspace",
                workspace_id=workspace.id,
                user_id=None,
            )


def _evaluate_clerks(workspace: Workspace) -> Dataset:
    dataset = datasets.create_dataset(
        workspace=workspace,
        owner=None,
        name="Refund requests",
        description="Generated requests to a made-up shop, with the refund that its policy gives.",
    )
    datasets.set_criteria(dataset=dataset, definitions=CRITERIA)
    design = Design(
        "Refund clerks",
        [dataset.id],
        Choices(models=tuple(CLERKS)),
        judge_model=JUDGE_MODEL,
    )
    benchmark = save_benchmark(benchmark=Benchmark(workspace=workspace), design=design)
    requests = shop.refund_requests(seed=1)
    for count, repeats, message in ((20, 1, "First requests"), (60, 3, "Add sixty more")):
        drafts.append(dataset, map(_task, islice(requests, count)))
        datasets.save_version(dataset=dataset, author=None, message=message)
        start_run(benchmark=benchmark, started_by=None, options=RunOptions(runs_per_task=repeats))
    return dataset


def _task(request: shop.Request) -> TaskContent:
    return TaskContent(
        prompt=request.text,
        golden=f"${request.refund:.2f}",
        context={"guideline": shop.POLICY},
        metadata={"topic": request.topic},
    )
