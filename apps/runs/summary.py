"""Works out a run's results from its attempts."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import Count, F, Q
from django.utils import timezone

from apps.grading.statistics import intervals
from apps.grading.statistics.comparison import Tally
from apps.grading.statistics.sequential import anytime_interval
from apps.runs import gate, results, sharing
from apps.runs.groups import (
    Matchup,
    Side,
    TaskGroup,
    compare_pairs,
    histogram,
    own_pairs,
    task_groups,
)
from apps.runs.marks import FILTERS, tallies
from apps.runs.models import Attempt, Grade, Run
from apps.traces.spans import sum_known

WORTH_KEEPING_SECONDS = 0.1


def summary_of(run: Run) -> results.Summary:
    """A finished run's is stored. A large live run's is reused for a few times what it took."""
    if run.summary and (
        run.finished_at or (run.summary_expires_at or run.created_at) > timezone.now()
    ):
        return results.Summary.model_validate(run.summary)
    began = time.monotonic()
    summary = summarise(run)
    if (took := time.monotonic() - began) > WORTH_KEEPING_SECONDS:
        Run.objects.filter(id=run.id, finished_at=None).update(
            summary=summary.model_dump(mode="json"),
            summary_expires_at=timezone.now() + timedelta(seconds=10 * took),
        )
    return summary


def summarise(run: Run) -> results.Summary:
    groups, spending, criteria = task_groups(run), _spending(run), _criteria(run)
    labels, repeats = [spec.label for spec in run.specs], run.repeats
    values = [
        _value(run, groups, index, spending[index], criteria[index]) for index in range(len(labels))
    ]
    cells = [
        results.CellResult(
            id=cell.id,
            label=labels[cell.number // repeats],
            repeat=cell.number % repeats + 1,
            **_counts(run, groups, slice(cell.number, cell.number + 1)),
        )
        for cell in run.cells.all()
    ]
    own, against = _own_matchup(run, groups), _baseline_matchup(run)
    judge_cost = sum_known(each["judge_cost_usd"] for each in spending)
    return results.Summary(
        cells=cells,
        values=values,
        comparisons=own.comparisons + (against.comparisons if against else []),
        gate=gate.gate_of(run, own, against) if run.finished_at else None,
        cost_usd=sum_known([judge_cost, *(each["cost_usd"] for each in spending)]),
        judge_cost_usd=judge_cost,
        unpriced_calls=sum(value.unpriced_calls for value in values),
        overruled=run.overrules.filter(grade__grading_pass=run.grading_pass).count(),
        **{
            f"{name}_tasks": sum(
                each.tasks
                for each in groups
                if FILTERS[name](each.marks, tallies(each.marks, repeats), 0)
            )
            for name in ("flaky", "failed", "error", "suspect")
        },
    )


def _own_matchup(run: Run, groups: Sequence[TaskGroup]) -> Matchup:
    listed = gate.LISTED_TASKS if run.finished_at and run.fail_on_regression else 0
    if run.decided_at_attempt or listed:
        # What was under way at the decision is counted, but is no part of the evidence.
        groups = task_groups(run, last_attempt=run.decided_at_attempt, listed=listed)
    pairs = own_pairs(run)
    return Matchup(groups, pairs, compare_pairs(groups, pairs, is_sequential=run.is_sequential))


def _baseline_matchup(run: Run) -> Matchup | None:
    if not (run.finished_at and run.baseline_run):
        return None
    shared = sharing.shared_tasks(run.baseline_run, run, listed=gate.LISTED_TASKS)
    return sharing.matchup(run.baseline_run, run, shared)


def _spending(run: Run) -> list[dict[str, Any]]:
    names = ("cost_usd", "judge_cost_usd", "unpriced_calls", "median_seconds")
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT cell_number / %s, sum(cost), sum(judge_cost), sum(unpriced_calls),
                    percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds)
                FROM {Attempt._meta.db_table} WHERE run_id = %s GROUP BY 1 ORDER BY 1""",
            [run.repeats, run.id],
        )
        return [dict(zip(names, row[1:], strict=True)) for row in cursor.fetchall()]


def _criteria(run: Run) -> Mapping[int, list[results.CriterionResult]]:
    rows = (
        Grade.objects.filter(attempt__run=run, grading_pass=run.grading_pass)
        .values(value=F("attempt__cell_number") / run.repeats, name=F("criterion__name"))
        .annotate(
            passes=Count("id", filter=Q(passed=True)),
            failures=Count("id", filter=Q(passed=False)),
            errors=Count("id", filter=Q(passed=None)),
        )
        .order_by("name")
    )
    by_value = defaultdict(list)
    for row in rows:
        graded = row["passes"] + row["failures"]
        by_value[row["value"]].append(
            results.CriterionResult(
                name=row["name"],
                passed=row["passes"],
                failed=row["failures"],
                errors=row["errors"],
                pass_rate=row["passes"] / graded if graded else None,
            )
        )
    return by_value


def _tallies(groups: Sequence[TaskGroup], cells: slice) -> Counter[Tally]:
    return histogram((each.tally(cells), each.tasks) for each in groups)


def _counts(run: Run, groups: Sequence[TaskGroup], cells: slice) -> dict[str, Any]:
    marks = histogram((mark, each.tasks) for each in groups for mark in each.marks[cells])
    graded = [(tally, tasks) for tally, tasks in _tallies(groups, cells).items() if tally.graded]
    rates = histogram((tally.passed / tally.graded, tasks) for tally, tasks in graded)
    scores = histogram((each.mean_score(cells), each.tasks) for each in groups)
    # A model that broke the run without one graded answer has no rate, least of all 0%.
    unmeasured = bool(run.error) and not (marks["p"] or marks["f"])
    rate, score = (None if unmeasured else intervals.mean(each) for each in (rates, scores))
    score_range: Callable[[intervals.Sample], intervals.Interval]
    if run.is_sequential:
        rate_range, score_range = partial(anytime_interval, rates), anytime_interval
    else:
        rate_range = partial(intervals.wilson, rate or 0, rates.total())
        score_range = intervals.score_interval
    return {
        "passed": marks["p"],
        "failed": marks["f"],
        "agent_errors": marks["a"] + marks["o"],
        "judge_errors": marks["j"],
        "not_run": marks["n"],
        "tasks": rates.total(),
        "pass_rate": rate,
        "interval": None if rate is None else rate_range(),
        "score": score,
        "score_interval": None if score is None else score_range(scores),
    }


def counts_of_value(run: Run, groups: Sequence[TaskGroup], index: int) -> dict[str, Any]:
    return _counts(run, groups, Side.of(run, index).cells)


def _value(
    run: Run,
    groups: Sequence[TaskGroup],
    index: int,
    spending: dict[str, Any],
    criteria: list[results.CriterionResult],
) -> results.ValueResult:
    cells = Side.of(run, index).cells
    counts, by_tally = _counts(run, groups, cells), _tallies(groups, cells)
    for name, chance in (("pass_hat_k", intervals.pass_hat_k), ("pass_at_k", intervals.pass_at_k)):
        counts[name] = [
            intervals.mean(
                histogram(
                    (chance(tally.passed, tally.graded, k), tasks)
                    for tally, tasks in by_tally.items()
                    if tally.graded >= k and counts["pass_rate"] is not None
                )
            )
            for k in range(1, run.repeats + 1)
        ]
    label = run.specs[index].label
    return results.ValueResult(label=label, criteria=criteria, **counts, **spending)
