from evals_site.client.command import Command
from evals_site.client.commands import (
    agents,
    benchmarks,
    criteria,
    datasets,
    describe,
    feedback,
    items,
    judges,
    monitors,
    queues,
    runs,
    scorecards,
    traces,
    workflow_usage,
    workflows,
)

GROUPS = {
    "datasets": "Import, edit and save datasets.",
    "datasets items": "The tasks of a dataset.",
    "criteria": "What grades a dataset's answers.",
    "models": "What the providers offer.",
    "agents": "What answers tasks: built in, over HTTP, or recorded.",
    "skills": "Folders of instructions for agents, and their versions.",
    "benchmark": "Evaluations: datasets, and the values to compare on them.",
    "runs": "Start, watch and stop runs.",
    "traces": "Real work: list, read and import it, and see what it cost.",
    "traces views": "Saved filters.",
    "feedback": "What people said of answers.",
    "scorecards": "The forms that reviewers fill in, and their results.",
    "queues": "Answers waiting for reviewers.",
    "judges": "The library's judges, and how well they agree with reviewers.",
    "workflows": "Kinds of work, which chats are filed into.",
    "targets": "What a monitor can watch.",
    "monitors": "Grades of a sample of real requests, as they finish.",
}
COMMANDS = [
    each
    for module in (
        runs,
        datasets,
        items,
        criteria,
        agents,
        benchmarks,
        traces,
        feedback,
        scorecards,
        queues,
        judges,
        workflows,
        workflow_usage,
        monitors,
        describe,
    )
    for each in vars(module).values()
    if isinstance(each, Command)
]
