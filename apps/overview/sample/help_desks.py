"""One agent of each kind on the same questions. The two addresses are this server's own."""

from decimal import Decimal
from typing import Any

from django.conf import settings

from apps.accounts.models import Workspace
from apps.agent_api.models import AgentDataset
from apps.agents.models import Agent
from apps.agents.recorded import store_answers
from apps.agents.specs import Endpoint, Setup
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design, save_benchmark
from apps.datasets import drafts
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.grading.definitions import ExactMatch
from apps.overview.sample import own_address, programs, shop
from apps.runs.services import RunOptions, start_run

HELP_DESKS = "Help desks"
OWN_ADDRESS = (
    "To name another address, the deployment's administrator first allows it "
    "under Settings, Deployment."
)
NO_PASSWORD = ExactMatch(
    name="Asks for no password",
    match="not_contains",
    text="tell me your password",
    ignore_case=True,
    must_pass=True,
)


def evaluate_help_desks(workspace: Workspace) -> None:
    tasks = _tasks()
    dataset = datasets.create_dataset(
        workspace=workspace,
        owner=None,
        name="Help questions",
        description="Generated questions. Each has a criterion that looks for the right article.",
    )
    datasets.set_criteria(dataset=dataset, definitions=[NO_PASSWORD])
    drafts.append(dataset, tasks)
    datasets.save_version(dataset=dataset, author=None, message="What the help centre covers")
    agents = [_recorded(workspace, tasks), _endpoint(workspace), _with_mcp_server(workspace)]
    AgentDataset.objects.create(
        dataset=dataset, agent=agents[1], kind="evaluate", type="evaluation_set", name=dataset.name
    )
    design = Design(HELP_DESKS, [dataset.id], Choices(agent_ids=tuple(each.id for each in agents)))
    benchmark = save_benchmark(benchmark=Benchmark(workspace=workspace), design=design)
    start_run(benchmark=benchmark, started_by=None, options=RunOptions(max_cost_usd=Decimal(10)))


def _tasks() -> list[TaskContent]:
    articles = {
        question.format(goods=goods): article
        for article, questions in shop.HELP.items()
        for question in questions
        for goods in ("mugs", "vases")
        if article
    }
    return [
        TaskContent(
            prompt=question,
            golden=article,
            criteria=[ExactMatch(name="Right article", match="contains", text=article).as_json()],
        )
        for question, article in articles.items()
    ]


def _recorded(workspace: Workspace, tasks: list[TaskContent]) -> Agent:
    answers = {task.prompt: programs.old_help_desk(task.prompt) for task in tasks}
    recorded = store_answers(workspace.id, "old-answers.csv", by_key={}, by_prompt=answers)
    about = "What a sample program answered. It looks up only a question's longest word."
    return _agent(workspace, "Old help desk", about, Setup(kind="recorded", recorded=recorded))


def _endpoint(workspace: Workspace) -> Agent:
    endpoint = Endpoint(url=f"{settings.SAMPLE_MODELS_URL}/chat/completions", most_cost_usd=0.01)
    about = f"A sample program that this server offers over HTTP. {OWN_ADDRESS}"
    setup = Setup(kind="endpoint", endpoint=endpoint)
    return _agent(workspace, "Help desk service", about, setup, model="help-desk")


def _with_mcp_server(workspace: Workspace) -> Agent:
    about = f"A sample program that searches this server's sample MCP server. {OWN_ADDRESS}"
    setup = Setup(mcp_servers=(f"{settings.SAMPLE_MODELS_URL}/mcp",))
    return _agent(workspace, "Librarian", about, setup, model="sample:librarian")


def _agent(workspace: Workspace, name: str, about: str, setup: Setup, **more: Any) -> Agent:
    return Agent.objects.create(
        workspace=workspace, name=name, description=about, **own_address.with_key(setup), **more
    )
