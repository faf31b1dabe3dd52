"""What two runs share: which tasks are the same, and which value meets which."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db import connection

from apps.datasets.models import Revision
from apps.runs.groups import Matchup, Pair, Side, TaskGroup, compare_pairs
from apps.runs.marks import MARKS_SQL
from apps.runs.models import Attempt, Run
from apps.runs.results import RunName

# Windows and grouping stand in for a join of the two runs, which the planner would make a nested
# loop while a new run's attempts are missing from its statistics.
SHARED = f"""
    WITH task AS (
        SELECT side, task_number, min(revision_id) AS revision_id, {MARKS_SQL} AS marks,
            array_agg(score ORDER BY cell_number) AS scores
        FROM unnest(%(runs)s::uuid[], %(last)s::bigint[]) WITH ORDINALITY AS run(key, last, side)
        JOIN {Attempt._meta.db_table} ON run_id = run.key AND id <= coalesce(last, id)
        GROUP BY side, task_number),
    described AS (
        SELECT task.*, task_id, md5(quote_nullable(golden) || expected_files::text) AS expected,
            md5(prompt || earlier_messages::text || context::text || input_files::text) AS asked
        FROM task JOIN {Revision._meta.db_table} revision ON revision.id = revision_id),
    twinned AS (SELECT *, count(*) OVER (PARTITION BY task_id) = 2 AS has_twin FROM described),
    keyed AS (
        SELECT *, CASE WHEN has_twin THEN task_id::text ELSE asked || row_number()
            OVER (PARTITION BY side, has_twin, asked ORDER BY task_number) END AS key
        FROM twinned),
    pair AS (
        SELECT string_agg(marks, '' ORDER BY side) AS marks,
            min(scores) FILTER (WHERE side = 1) || min(scores) FILTER (WHERE side = 2) AS scores,
            min(task_number) FILTER (WHERE side = 1) AS baseline_number,
            min(task_number) FILTER (WHERE side = 2) AS number,
            min(asked) <> max(asked) AS new_prompt, min(expected) <> max(expected) AS new_expected
        FROM keyed GROUP BY key HAVING count(*) = 2)
    SELECT marks, scores, count(*), new_prompt, new_expected,
        (array_agg(ARRAY[number, baseline_number] ORDER BY number)
            FILTER (WHERE number > %(after)s))[:%(listed)s]
    FROM pair GROUP BY marks, scores, new_prompt, new_expected"""


class SharedGroup(NamedTuple):
    group: TaskGroup  # The baseline run's cells, and then the other's.
    has_new_prompt: bool
    has_new_expected: bool
    baseline_numbers: dict[int, int]  # By the other run's.


def shared_tasks(baseline: Run, run: Run, *, after: int = 0, listed: int = 0) -> list[SharedGroup]:
    """By a task's id, and failing that by what it asks, so that copies of a dataset meet too."""
    with connection.cursor() as cursor:
        cursor.execute(
            SHARED,
            {
                "runs": [baseline.id, run.id],
                "last": [baseline.decided_at_attempt, run.decided_at_attempt],
                "after": after,
                "listed": listed,
            },
        )
        rows = cursor.fetchall()
    found = []
    for marks, scores, tasks, prompt, expected, numbers in rows:
        twins = dict(numbers or ())
        group = TaskGroup(marks, scores, tasks, list(twins))
        found.append(SharedGroup(group, prompt, expected, twins))
    return found


def pairs_between(baseline: Run, run: Run) -> list[Pair]:
    """Each value meets its namesake; else, in as many values, that in its place; else the first."""
    labels, pairs = [spec.label for spec in baseline.specs], []
    for value, spec in enumerate(run.specs):
        in_its_place = value if len(labels) == len(run.specs) else 0
        met = labels.index(spec.label) if spec.label in labels else in_its_place
        offset = len(labels) * baseline.repeats
        pairs.append(Pair(Side.of(baseline, met), Side.of(run, value, offset)))
    return pairs


def name_of(run: Run, *, seen_from: Run) -> RunName:
    elsewhere = "" if run.benchmark_id == seen_from.benchmark_id else f" of {run.benchmark.name}"
    return RunName(id=run.id, name=f"run {run.number}{elsewhere}")


def matchup(baseline: Run, run: Run, shared: Sequence[SharedGroup]) -> Matchup:
    groups, pairs = [each.group for each in shared], pairs_between(baseline, run)
    comparisons = compare_pairs(
        groups,
        pairs,
        is_sequential=baseline.is_sequential or run.is_sequential,
        baseline_run=name_of(baseline, seen_from=run),
    )
    return Matchup(groups, pairs, comparisons)
