"""What else differs between two runs, or two grading passes, in words."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from apps.agents.specs import AgentSpec
from apps.core.keeping import kept
from apps.core.text import counted
from apps.grading.definitions import Definition
from apps.runs.criteria import criteria_in
from apps.runs.models import Run
from apps.runs.sharing import Twins, pairs_between

NAMED = 5


def _listed(names: Iterable[object]) -> str:
    ordered = sorted(map(str, names))
    more = f" and {len(ordered) - NAMED:,} more" if len(ordered) > NAMED else ""
    return ", ".join(ordered[:NAMED]) + more or "none"


def _datasets(run: Run) -> str:
    versions = run.versions.select_related("dataset")
    return _listed(f"{each.dataset.name} v{each.number}" for each in versions)


def _output_limit(run: Run) -> str:
    # The limit binds only under a cap. A run does not record whether its month had one.
    if run.max_cost is not None:
        return counted(run.max_output_tokens, "token")
    is_default = run.max_output_tokens == Run._meta.get_field("max_output_tokens").default
    return "none" if is_default else f"{run.max_output_tokens:,} tokens under a monthly cap"


OF_RUNS: dict[str, Callable[[Run], object]] = {
    "Dataset versions": _datasets,
    "Judge model": lambda run: run.judge_model or "none",
    "Repeats": lambda run: run.repeats,
    "Output limit": _output_limit,
    "Timeout": lambda run: f"{run.timeout:g} s",
}
OF_VALUES: dict[str, Callable[[AgentSpec], object]] = {
    "Model": lambda spec: spec.model or "none",
    "Skills": lambda spec: _listed(spec.skills),
    "Tools": lambda spec: _listed(spec.tools),
}
# Too long, or too private, to quote.
UNQUOTED = {
    "instructions": "Instructions",
    "endpoint": "Endpoint settings",
    "mcp_servers": "MCP servers",
    "recorded": "Recorded answers",
    "max_steps": "Limits on steps",
}


def change(subject: str, before: Any, after: Any) -> list[str]:
    return [f"{subject}: {before} → {after}."] if before != after else []


def in_criteria(before: Iterable[Definition], after: Iterable[Definition]) -> list[str]:
    old, new = ({each.digest(): each.name for each in side} for side in (before, after))
    touched = {name for _, name in old.items() ^ new.items()}
    old_names, new_names = set(old.values()), set(new.values())
    by_verb = {
        "added": touched - old_names,
        "changed": touched & old_names & new_names,
        "removed": touched - new_names,
    }
    return [f"Criteria {verb}: {_listed(names)}." for verb, names in by_verb.items() if names]


def between_runs(baseline: Run, run: Run, twins: Twins) -> list[str]:
    found = [
        line for name, read in OF_RUNS.items() for line in change(name, read(baseline), read(run))
    ]
    edits = {
        "The prompt or its context": twins.with_new_prompt,
        "The expected answer": twins.with_new_expected,
    }
    for subject, tasks in edits.items():
        if tasks:
            found.append(f"{subject} changed in {counted(len(tasks), 'shared task')}.")
    found += _in_criteria_of(baseline, run)
    for pair in pairs_between(baseline, run):
        found += _in_value(baseline.specs[pair.baseline.value], run.specs[pair.candidate.value])
    return found


def _in_criteria_of(baseline: Run, run: Run) -> list[str]:
    sides = [(each.graded_by(), each.judge_model, each.criteria) for each in (baseline, run)]
    before, after = (([version.id for version in each], *rest) for each, *rest in sides)
    if before == after:
        return []
    return kept(
        ("criteria", before, after), lambda: in_criteria(*(criteria_in(*each) for each in sides))
    )


def _in_value(before: AgentSpec, after: AgentSpec) -> Iterator[str]:
    for name, read in OF_VALUES.items():
        if (read(before), read(after)) != (before.label, after.label):  # The labels say so.
            yield from change(f"{name} of {after.label}", read(before), read(after))
    for field, name in UNQUOTED.items():
        if getattr(before, field) != getattr(after, field):
            yield f"{name} of {after.label} differ."
