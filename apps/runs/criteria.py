"""Which criteria grade a task, and whether a dataset can be graded at all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Count, Q

from apps.agents.providers import ProviderConfig, find_model
from apps.core.text import counted, excerpt
from apps.datasets import expected_files
from apps.datasets.models import Revision, Version
from apps.grading.definitions import (
    FALLBACK_EQUALS,
    FALLBACK_JUDGE,
    Definition,
    Judge,
    parse_definitions,
)
from apps.grading.switches import check_may_run

# Of a revision named `task`, by a run's `criteria_versions`. One removed since keeps its own.
LATEST_CRITERIA = f"""coalesce((SELECT latest.criteria FROM {Revision._meta.db_table} latest
    WHERE latest.task_id = task.task_id AND int4range(first_version, until_version)
        @> (%(versions)s::jsonb ->> task.dataset_id::text)::int), criteria)"""


def criteria_for(shared: Sequence[Any], own: Sequence[Any], judge_model: str) -> list[Definition]:
    """The dataset's criteria and the task's own. With neither, the expected answer decides."""
    distinct = {each.digest(): each for each in parse_definitions([*shared, *own])}
    return list(distinct.values()) or [FALLBACK_JUDGE if judge_model else FALLBACK_EQUALS]


def criteria_sets(
    version: Version, judge_model: str, added: Sequence[Any] = ()
) -> Iterator[tuple[Any, list[Definition]]]:
    """Each group of a version's tasks that share their criteria, with those criteria."""
    groups = version.tasks().values("criteria")
    for group in groups.annotate(tasks=Count("*"), unanswered=Count("id", filter=Q(golden=None))):
        yield group, criteria_for([*version.criteria, *added], group["criteria"], judge_model)


def criteria_in(
    versions: Iterable[Version], judge_model: str, added: Sequence[Any]
) -> Iterator[Definition]:
    for version in versions:
        for _, criteria in criteria_sets(version, judge_model, added):
            yield from criteria


def check_gradable(
    version: Version,
    added: Sequence[Any],
    judge_model: str,
    providers: Mapping[str, ProviderConfig],
) -> int:
    """Refuses a version that cannot be graded. Returns how many of its tasks have no criteria."""
    shared = [*version.criteria, *added]
    if added:
        expected_files.check_tasks(version.tasks(), added)
    for task in (
        () if shared else version.tasks().filter(criteria=[]).exclude(expected_files=[])[:1]
    ):
        raise ValidationError(
            f"In {version.dataset.name}, the task “{excerpt(task.prompt)}” has expected files and "
            "no criterion to grade it by. Add an agent judge or a Python criterion."
        )
    without_criteria = 0
    for group, criteria in criteria_sets(version, judge_model, added):
        check_may_run([*shared, *group["criteria"]], version.dataset.name)
        is_fallback = not shared and not group["criteria"]
        without_criteria += group["tasks"] * is_fallback
        for criterion in criteria:
            if isinstance(criterion, Judge):
                if not (criterion.model or judge_model):
                    problem = f"The criterion “{criterion.name}” needs a judge model."
                    raise ValidationError({"judge_model": f"{problem} Name one (--judge-model)."})
                find_model(providers, criterion.model or judge_model)
            if group["unanswered"] and (is_fallback or criterion.needs_expected_answer):
                raise _no_expected_answer(version, group, None if is_fallback else criterion)
    return without_criteria


def _no_expected_answer(
    version: Version, group: Mapping[str, Any], criterion: Definition | None
) -> ValidationError:
    tasks = version.tasks().filter(golden=None, criteria=group["criteria"])
    task, others = tasks.order_by("position")[0], group["unanswered"] - 1
    cause = f", which “{criterion.name}” needs" if criterion else " and no criterion to grade it by"
    return ValidationError(
        f"In {version.dataset.name}, the task “{excerpt(task.prompt)}” has no expected answer"
        f"{cause}." + (f" The same goes for {counted(others, 'other task')}." if others else "")
    )
