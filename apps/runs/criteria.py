"""Which criteria grade a task, and whether a dataset can be graded at all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Count, Func, JSONField, Min, Q, Value

from apps.agents.providers import ProviderConfig, find_model
from apps.core.keeping import kept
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
from apps.grading.library import AnyJudge
from apps.grading.switches import check_may_run

# Of a revision named `task`, by a run's `criteria_versions`. One removed since keeps its own.
LATEST_CRITERIA = f"""coalesce((SELECT latest.criteria FROM {Revision._meta.db_table} latest
    WHERE latest.task_id = task.task_id AND int4range(first_version, until_version)
        @> (%(versions)s::jsonb ->> task.dataset_id::text)::int), criteria)"""
JUDGES_PATH = '$[*] ? (@.kind like_regex "judge")'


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


def judge_sets(
    version: Version, judge_model: str, added: Sequence[Any]
) -> Iterator[tuple[int, list[AnyJudge]]]:
    """How many tasks share each set of judges. Quick even if every task has criteria of its own."""
    judges = Func(
        "criteria", Value(JUDGES_PATH), function="jsonb_path_query_array", output_field=JSONField()
    )
    groups = version.tasks().values(judges=judges, is_bare=Q(criteria=[]))
    examples = groups.annotate(example=Min("id"), tasks=Count("*")).values_list("example", "tasks")
    sizes = kept(("judge sets", version.id), lambda: dict(examples))
    for example, own in Revision.objects.filter(id__any=sizes).values_list("id", "criteria"):
        criteria = criteria_for([*version.criteria, *added], own, judge_model)
        yield sizes[example], [each for each in criteria if isinstance(each, AnyJudge)]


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
    with_files = version.tasks().filter(criteria=[]).exclude(expected_files=[])
    if not shared and (task := next(iter(with_files[:1]), None)):
        raise ValidationError(
            f"In {version.dataset.name}, the task “{excerpt(task.prompt)}” has expected files and "
            "no criterion to grade it by. Add an agent judge or a Python criterion."
        )
    without_criteria = 0
    allowed_kinds: set[str] = set()
    for group, criteria in criteria_sets(version, judge_model, added):
        # It takes a query, and there may be a group for each task.
        if new := [e for e in (*shared, *group["criteria"]) if e["kind"] not in allowed_kinds]:
            check_may_run(new, version.dataset.name)
            allowed_kinds.update(each["kind"] for each in new)
        is_fallback = not shared and not group["criteria"]
        if is_fallback:
            without_criteria += group["tasks"]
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
