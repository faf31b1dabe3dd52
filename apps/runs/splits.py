"""A run's pass rates for each value of one metadata column."""

from collections import defaultdict

from django.db import connection

from apps.core.api import Schema
from apps.datasets.models import Revision
from apps.datasets.selectors import sampled_keys
from apps.runs.groups import TaskGroup
from apps.runs.marks import MARKS_SQL
from apps.runs.models import Attempt, Run
from apps.runs.results import Counts
from apps.runs.summary import counts_of_value

MOST_GROUPS = 50


class ValueCounts(Counts):
    label: str


class Group(Schema):
    value: str
    task_count: int
    values: list[ValueCounts]

    @property
    def differences(self) -> list[tuple[ValueCounts, float | None]]:
        base = self.values[0].pass_rate
        return [
            (
                each,
                None
                if base is None or each.pass_rate is None or not index
                else each.pass_rate - base,
            )
            for index, each in enumerate(self.values)
        ]


class Split(Schema):
    key: str
    groups: list[Group]
    group_count: int


def keys_of(run: Run) -> list[str]:
    return list(
        dict.fromkeys(
            key for version in run.versions.all() for key in sampled_keys(version.tasks())
        )
    )


def split(run: Run, key: str) -> Split:
    """The largest groups. It gives no verdicts: among many groups, some differ by chance."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH task AS (
                    SELECT coalesce((SELECT metadata ->> %s FROM {Revision._meta.db_table}
                            WHERE id = min(revision_id)), '') AS value,
                        {MARKS_SQL} AS marks, array_agg(score ORDER BY cell_number) AS scores
                    FROM {Attempt._meta.db_table} WHERE run_id = %s GROUP BY task_number),
                largest AS (SELECT value, count(*) OVER () AS groups FROM task
                    GROUP BY value ORDER BY count(*) DESC, value LIMIT %s)
                SELECT value, groups, marks, scores, count(*) FROM task JOIN largest USING (value)
                GROUP BY 1, 2, 3, 4""",
            [key, run.id, MOST_GROUPS],
        )
        rows = cursor.fetchall()
    by_value: dict[str, list[TaskGroup]] = defaultdict(list)
    for value, _, *group in rows:
        by_value[value].append(TaskGroup(*group))
    groups = [
        Group(
            value=value,
            task_count=sum(each.tasks for each in tasks),
            values=[
                ValueCounts(label=spec.label, **counts_of_value(run, tasks, index))
                for index, spec in enumerate(run.specs)
            ],
        )
        for value, tasks in by_value.items()
    ]
    groups.sort(key=lambda each: (-each.task_count, each.value))
    return Split(key=key, groups=groups, group_count=rows[0][1] if rows else 0)
