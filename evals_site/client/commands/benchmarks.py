from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    ClientError,
    Name,
    OneOf,
    Options,
    command,
    id_or_name,
    read_text,
    repeated,
)
from evals_site.client.commands.datasets import WORKFLOW

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the evaluation", metavar="BENCHMARK_ID", type=id_or_name("evaluation"))


def _skill_version(value: str) -> str | Name | None:
    return None if value == "none" else id_or_name("skill-version")(value)


VALUES = OneOf(
    (
        repeated("--model", "provider:model; the first is the baseline", metavar="M"),
        repeated("--agent", "the agents to compare", metavar="ID", type=id_or_name("agent")),
        repeated(
            "--skill-version",
            "such as refunds@2; none for no skill",
            metavar="ID",
            type=_skill_version,
        ),
        Argument("--recorded-column", "grade the answers in this column", metavar="C"),
    )
)
SETTINGS = (
    Argument(
        "--base-agent", "uses each model or skill version", metavar="ID", type=id_or_name("agent")
    ),
    Argument("--instructions", "a system prompt for every model", metavar="FILE"),
    Argument("--judge-model", "for LLM judges and tasks with no criteria", metavar="M"),
    Argument("--threshold", "exit 1 below this pass rate", metavar="0-100", type=float),
)
DESIGN: tuple[Argument | OneOf, ...] = (VALUES, *SETTINGS)


def design_fields(options: Options) -> dict[str, Any]:
    return {
        "models": options.model,
        "agentIds": options.agent,
        "skillVersionIds": options.skill_version,
        "recordedColumn": options.recorded_column,
        "baseAgentId": options.base_agent,
        "instructions": options.instructions and read_text(options.instructions),
        "judgeModel": options.judge_model,
        "threshold": options.threshold,
    }


@command("benchmark list", WORKFLOW, WORKSPACE, example="")
def list_benchmarks(server: Server, options: Options) -> Any:
    """List evaluations."""
    return server.get("/benchmarks", workflow=options.workflow, **server.scope(options.workspace))


@command("benchmark get", ID, example="BENCHMARK_ID")
def get_benchmark(server: Server, options: Options) -> Any:
    """Show an evaluation."""
    return server.get(f"/benchmarks/{options.id}")


@command(
    "benchmark create",
    Argument("--name", "its name", required=True),
    repeated(
        "--dataset", "the datasets to run", metavar="ID", type=id_or_name("dataset"), required=True
    ),
    *DESIGN,
    example="--name Refunds --dataset DATASET_ID --model openai:gpt-4o-mini openai:gpt-4o",
)
def create_benchmark(server: Server, options: Options) -> Any:
    """Create an evaluation."""
    fields = design_fields(options)
    return server.write("/benchmarks", name=options.name, datasetIds=options.dataset, **fields)


@command(
    "benchmark update",
    ID,
    Argument("--name", "its new name"),
    repeated("--dataset", "in place of its datasets", metavar="ID", type=id_or_name("dataset")),
    *VALUES,
    *SETTINGS,
    Argument("--no-threshold", "remove its threshold", action="store_true"),
    example="BENCHMARK_ID --threshold 90",
)
def update_benchmark(server: Server, options: Options) -> Any:
    """Change an evaluation. What you leave out stays, and so do its past runs."""
    fields = design_fields(options) | {"name": options.name, "datasetIds": options.dataset}
    given = {name: value for name, value in fields.items() if value is not None}
    cleared = {"threshold": None} if options.no_threshold else {}
    return server.replace(f"/benchmarks/{options.id}", "PATCH", given | cleared)


@command("benchmark delete", ID, example="BENCHMARK_ID")
def archive_benchmark(server: Server, options: Options) -> Any:
    """Archive an evaluation, and stop its runs."""
    return server.write(f"/benchmarks/{options.id}", "DELETE")


@command("list", WORKFLOW, WORKSPACE, example="--workflow Refunds")
def list_both(server: Server, options: Options) -> Any:
    """List evaluations and monitors, newest first."""
    query = {"workflow": options.workflow, **server.scope(options.workspace)}
    found = [each | {"kind": "benchmark"} for each in server.get("/benchmarks", **query)]
    try:
        found += [each | {"kind": "monitor"} for each in server.get("/monitors", **query)]
    except ClientError as error:
        if error.code != "MONITORING_DISABLED":
            raise
    return sorted(found, key=lambda each: each["createdAt"], reverse=True)
