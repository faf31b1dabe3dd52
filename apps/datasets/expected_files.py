"""Only an agent judge or a Python criterion can open expected files."""

from django.core.exceptions import ValidationError
from django.db.models import Q

from apps.core.text import excerpt
from apps.datasets.models import RevisionQuerySet
from apps.grading.definitions import KINDS, OPEN_FILES
from apps.grading.switches import Stored


def check_task(prompt: str, criteria: Stored) -> None:
    """For a task that has expected files."""
    for criterion in criteria:
        if criterion["kind"] not in OPEN_FILES:
            raise ValidationError(
                f"The task “{excerpt(prompt)}” has expected files, which the criterion "
                f"“{criterion['name']}” cannot open. Use an agent judge or a Python criterion."
            )


def check_tasks(tasks: RevisionQuerySet, shared: Stored) -> None:
    blind = [kind for kind in KINDS if kind not in OPEN_FILES]
    suspects = tasks.exclude(expected_files=[])
    if not any(criterion["kind"] in blind for criterion in shared):
        own = (Q(criteria__contains=[{"kind": kind}]) for kind in blind)
        suspects = suspects.filter(Q(*own, _connector=Q.OR))
    for prompt, criteria in suspects.values_list("prompt", "criteria")[:1]:
        check_task(prompt, [*shared, *criteria])
