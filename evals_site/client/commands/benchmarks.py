from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evals_site.client.command import (
    WORKSPACE,
    Argument,
    OneOf,
    Options,
    command,
    identifier,
    read_text,
    repeated,
)
from evals_site.client.commands.datasets import WORKFLOW

if TYPE_CHECKING:
    from evals_site.client.connection import Server

ID = Argument("id", "the evaluation", metavar="BENCHMARK_ID", type=identifier)


def _skill_version(value: str) -> str | None:
    return None if value == "none" else identifier(value)


DESIGN: tuple[Argument | OneOf, ...] = (
    OneOf(
        (
            repeated("--model", "provider:model; the first is the baseline", metavar="M"),
            repeated("--agent", "the agents to compare", metavar="ID", type=identifier),
            repeated("--skill-version", "or none, for no skill", metavar="ID", type=_skill_version),
            Argument("--recorded-column", "grade the answers in this column", metavar="C"),
        )
    ),
    Argument("--base-agent", "uses each model or skill version", metavar="ID", type=identifier),
    Argument("--instructions", "a system prompt for every model", metavar="FILE"),
    Argument("--judge-model", "for LLM judges and tasks with no criteria", metavar="M"),
    Argument("--threshold", "exit 1 below this pass rate", metavar="0-100", type=float),
)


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
    repeated("--dataset", "the datasets to run", metavar="ID", type=identifier, required=True),
    *DESIGN,
    example="--name Refunds --dataset DATASET_ID --model openai:gpt-4o-mini openai:gpt-4o",
)
def create_benchmark(server: Server, options: Options) -> Any:
    """Create an evaluation."""
    fields = design_fields(options)
    return server.write("/benchmarks", name=options.name, datasetIds=options.dataset, **fields)
