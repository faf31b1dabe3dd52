"""Sample agents that work with files, and the agent judge that checks what they wrote."""

import random
from io import BytesIO

from apps.accounts.models import Workspace
from apps.agents.models import Agent
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design, save_benchmark
from apps.core.stored_files import store
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.grading.definitions import AgentJudge
from apps.overview.sample import shop
from apps.runs.services import RunOptions, start_run

JUDGE = AgentJudge(
    name="Right totals", instructions="totals.csv equals the expected one.", output="pass_fail"
)
BOOKKEEPERS = {"Hasty bookkeeper": "sample:hasty-bookkeeper", "Bookkeeper": "sample:bookkeeper"}
WEEKS = 20


def evaluate_bookkeepers(workspace: Workspace) -> None:
    dataset = datasets.create_dataset(
        workspace=workspace,
        owner=None,
        name="Weekly totals",
        description="Generated sales to add up, each with the file that should come of it.",
    )
    datasets.set_criteria(dataset=dataset, definitions=[JUDGE])
    for week in range(1, WEEKS + 1):
        datasets.add_task(dataset=dataset, content=_task(workspace, week))
    datasets.save_version(dataset=dataset, author=None, message="Twenty weeks")
    setup = {"tools": ["read_files", "write_files"]}
    agents = [
        Agent.objects.create(
            workspace=workspace,
            name=name,
            description="A sample program.",
            model=model,
            setup=setup,
        )
        for name, model in BOOKKEEPERS.items()
    ]
    choices = Choices(agent_ids=tuple(agent.id for agent in agents))
    design = Design("Bookkeepers", [dataset.id], choices, judge_model="sample:file-judge")
    benchmark = save_benchmark(benchmark=Benchmark(workspace=workspace), design=design)
    start_run(benchmark=benchmark, started_by=None, options=RunOptions())


def _task(workspace: Workspace, week: int) -> TaskContent:
    rng = random.Random(week)
    sold = {goods: rng.choices(range(-2, 30), k=3) for goods in sorted(rng.sample(shop.GOODS, 3))}
    sales = "".join(f"{goods},{count}\n" for goods, counts in sold.items() for count in counts)
    totals = "".join(f"{goods},{sum(counts)}\n" for goods, counts in sold.items())
    return TaskContent(
        prompt=f"Add up week {week}'s sales.csv by item, less returns, and write totals.csv.",
        input_files=[store(workspace.id, "sales.csv", BytesIO(sales.encode()))],
        expected_files=[store(workspace.id, "totals.csv", BytesIO(totals.encode()))],
    )
