"""The tasks and criteria that must pass, and where a run failed them."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db import connection

from apps.core.keeping import kept
from apps.datasets.models import Revision, Version
from apps.datasets.must_pass import MARKED, MARKED_SQL
from apps.grading.models import CriterionRevision
from apps.runs.criteria import LATEST_CRITERIA
from apps.runs.models import Attempt, Grade, Run


class Failures(NamedTuple):
    tasks: int = 0
    numbers: Sequence[int] = ()
    criteria: Sequence[str] = ()


def has_tasks(versions: Iterable[Version]) -> bool:
    """A kept yes is checked again, since erasure can take a mark from a saved version."""
    marked = {each.id: each.tasks().filter(MARKED) for each in versions}
    return any(kept(("marked", id), rows.exists) and rows.exists() for id, rows in marked.items())


def has_criteria(versions: Iterable[Version], added: Sequence[Any]) -> bool:
    return any(
        any(criterion.get("mustPass") for criterion in (*each.criteria, *added))
        or each.tasks().filter(criteria__contains=[{"mustPass": True}]).exists()
        for each in versions
    )


def failed_tasks(run: Run, *, listed: int) -> dict[int, Failures]:
    return _by_value(run, f"(SELECT '' AS name WHERE {MARKED_SQL})", listed=listed)


def failed_criteria(run: Run, *, listed: int) -> dict[int, Failures]:
    """A criterion that gave no pass has failed, even if it never saw an answer."""
    own = LATEST_CRITERIA if run.criteria_versions else "criteria"
    unmet = f"""(
        SELECT criterion ->> 'name' AS name
        FROM jsonb_array_elements((%(shared)s::jsonb -> dataset_id::text) || {own}) criterion
        WHERE criterion -> 'mustPass' = 'true' AND NOT EXISTS (
            SELECT FROM {Grade._meta.db_table}
            JOIN {CriterionRevision._meta.db_table} graded ON graded.id = criterion_id
            WHERE attempt_id = attempt.id AND grading_pass = %(pass)s AND passed
              AND graded.name = criterion ->> 'name' AND definition -> 'mustPass' = 'true'))"""
    shared = {str(each.dataset_id): [*each.criteria, *run.criteria] for each in run.graded_by()}
    versions = json.dumps(run.criteria_versions)
    return _by_value(run, unmet, listed=listed, shared=json.dumps(shared), versions=versions)


def _by_value(run: Run, unmet: str, **values: Any) -> dict[int, Failures]:
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT cell_number / %(repeats)s, count(DISTINCT task_number),
                    (array_agg(DISTINCT task_number ORDER BY task_number))[:%(listed)s],
                    (array_agg(DISTINCT unmet.name ORDER BY unmet.name))[:5]
                FROM {Attempt._meta.db_table} attempt
                JOIN {Revision._meta.db_table} task ON task.id = revision_id, LATERAL {unmet} unmet
                WHERE run_id = %(run)s AND outcome <> 'passed' GROUP BY 1""",
            {"run": run.id, "repeats": run.repeats, "pass": run.grading_pass, **values},
        )
        return {value: Failures(*rest) for value, *rest in cursor.fetchall()}
