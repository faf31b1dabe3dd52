"""A sample agent with a skill in two versions, and a run that compares them."""

from apps.agents.models import Agent, Skill
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design, save_benchmark
from apps.datasets.models import Dataset
from apps.runs.services import RunOptions, start_run

DESCRIPTION = "Works out what a customer gets back."
HEAD = f"---\nname: refunds\ndescription: {DESCRIPTION}\n---\n\nApply each rule that fits.\n\n"
VERSIONS = {
    "First rules": "- Shipping: refund it when the parcel came late.\n",
    "Add members and the restocking fee": (
        "- Members: they have 60 days in place of 30.\n"
        "- Restocking: keep 10% of the price of unwanted items.\n"
    ),
}


def evaluate_skill(dataset: Dataset) -> None:
    workspace, text, versions = dataset.workspace, HEAD, []
    skill = Skill.objects.create(
        workspace=workspace, name="refunds", description=DESCRIPTION, latest_version=len(VERSIONS)
    )
    for number, (message, rules) in enumerate(VERSIONS.items(), 1):
        text += rules
        versions.append(skill.versions.create(number=number, message=message, instructions=text))
    agent = Agent.objects.create(
        workspace=workspace,
        name="Trainee clerk",
        description="A sample program that knows only the rules in its skill.",
        model="sample:trainee",
    )
    agent.skills.add(skill)
    choices = Choices(
        skill_version_ids=(None, *(each.id for each in versions)), base_agent_id=agent.id
    )
    design = Design(
        "Refund skill", [dataset.id], choices, judge_model="sample:courtesy-judge", threshold=80
    )
    benchmark = save_benchmark(benchmark=Benchmark(workspace=workspace), design=design)
    start_run(benchmark=benchmark, started_by=None, options=RunOptions(fail_on_regression=True))
