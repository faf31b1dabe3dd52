"""Works out a run's results from its attempts."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Count, F, Q
from django.utils import timezone

from apps.grading.statistics import intervals
from apps.grading.statistics.comparison import Tally, compare
from apps.grading.statistics.sequential import anytime_interval
from apps.runs import results
from apps.runs.marks import FILTERS, MARKS_SQL, tallies
from apps.runs.models import Attempt, Grade, Run
from apps.traces.spans import sum_known

WORTH_KEEPING_SECONDS = 0.1


class TaskGroup(NamedTuple):
    """The tasks that got the same marks and scores in every cell."""

    marks: str
    scores: list[float | None]
    tasks: int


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
    groups, spending, criteria = _task_groups(run), _spending(run), _criteria(run)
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
    # What was under way at the decision is counted, but is no part of the evidence.
    last = run.decided_at_attempt
    judge_cost = sum_known(each["judge_cost_usd"] for each in spending)
    return results.Summary(
        cells=cells,
        values=values,
        comparisons=_comparisons(run, _task_groups(run, last) if last else groups),
        gate=_gate(run, values),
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
            for name in ("flaky", "failed", "error")
        },
    )


def _task_groups(run: Run, last_attempt: int | None = None) -> list[TaskGroup]:
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT marks, scores, count(*) FROM (
                    SELECT {MARKS_SQL} AS marks, array_agg(score ORDER BY cell_number) AS scores
                    FROM {Attempt._meta.db_table}
                    WHERE run_id = %s AND id <= coalesce(%s, id) GROUP BY task_number
                ) task GROUP BY marks, scores""",
            [run.id, last_attempt],
        )
        return [TaskGroup(*row) for row in cursor.fetchall()]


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


def _cells_of(run: Run, value: int) -> slice:
    return slice(value * run.repeats, (value + 1) * run.repeats)


def _histogram(weighted: Iterable[tuple[Any, int]]) -> Counter[Any]:
    sample: Counter[Any] = Counter()
    for value, tasks in weighted:
        if value is not None:
            sample[value] += tasks
    return sample


def _mean_score(group: TaskGroup, cells: slice) -> float | None:
    scores = [score for score in group.scores[cells] if score is not None]
    return sum(scores) / len(scores) if scores else None


def _tallies(groups: Sequence[TaskGroup], cells: slice) -> Counter[Tally]:
    width = cells.stop - cells.start
    return _histogram((tallies(each.marks[cells], width)[0], each.tasks) for each in groups)


def _counts(run: Run, groups: Sequence[TaskGroup], cells: slice) -> dict[str, Any]:
    marks = _histogram((mark, each.tasks) for each in groups for mark in each.marks[cells])
    graded = [(tally, tasks) for tally, tasks in _tallies(groups, cells).items() if tally.graded]
    rates = _histogram((tally.passed / tally.graded, tasks) for tally, tasks in graded)
    scores = _histogram((_mean_score(each, cells), each.tasks) for each in groups)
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
    return _counts(run, groups, _cells_of(run, index))


def _value(
    run: Run,
    groups: Sequence[TaskGroup],
    index: int,
    spending: dict[str, Any],
    criteria: list[results.CriterionResult],
) -> results.ValueResult:
    cells = _cells_of(run, index)
    counts, by_tally = _counts(run, groups, cells), _tallies(groups, cells)
    for name, chance in (("pass_hat_k", intervals.pass_hat_k), ("pass_at_k", intervals.pass_at_k)):
        counts[name] = [
            intervals.mean(
                _histogram(
                    (chance(tally.passed, tally.graded, k), tasks)
                    for tally, tasks in by_tally.items()
                    if tally.graded >= k and counts["pass_rate"] is not None
                )
            )
            for k in range(1, run.repeats + 1)
        ]
    label = run.specs[index].label
    return results.ValueResult(label=label, criteria=criteria, **counts, **spending)


def _comparisons(run: Run, groups: Sequence[TaskGroup]) -> list[results.ComparisonResult]:
    candidates = range(1, len(run.specs))
    by_value = [(tallies(each.marks, run.repeats), each.tasks) for each in groups]
    pairs = [_histogram(((t[0], t[index]), tasks) for t, tasks in by_value) for index in candidates]
    found, compared = [], compare(pairs, is_sequential=run.is_sequential)
    gain_range: Callable[[intervals.Sample], intervals.Interval] = (
        partial(anytime_interval, floor=-1) if run.is_sequential else intervals.difference_interval
    )
    for index, comparison in zip(candidates, compared, strict=True):
        gains = _histogram((_score_gain(run, each, index), each.tasks) for each in groups)
        found.append(
            results.ComparisonResult(
                baseline=run.specs[0].label,
                candidate=run.specs[index].label,
                score_difference=intervals.mean(gains),
                score_interval=gain_range(gains) if gains else None,
                **vars(comparison),
            )
        )
    return found


def _score_gain(run: Run, group: TaskGroup, candidate: int) -> float | None:
    before, after = (_mean_score(group, _cells_of(run, value)) for value in (0, candidate))
    return None if before is None or after is None else after - before


def _gate(run: Run, values: list[results.ValueResult]) -> results.Gate | None:
    """The threshold binds every value but the baseline, and ungraded attempts count against it."""
    if run.threshold is None:
        return None
    reasons = [
        f"{value.label} passed {value.passed:,} of {value.total:,} attempts, "
        f"below the threshold of {run.threshold:g}%."
        for value in values[1:] or values
        if value.passed * 100 < run.threshold * value.total - 1e-6
    ]
    return results.Gate(passed=not reasons, reasons=reasons)
