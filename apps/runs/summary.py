"""Works out a run's results from its attempts."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db import connection
from django.db.models import Count, F, Q
from django.utils import timezone

from apps.core.locks import alone
from apps.grading.statistics import intervals
from apps.runs import gate, results, sharing
from apps.runs.marks import shown
from apps.runs.models import Attempt, Run
from apps.runs.pairs import Matchup, Side, compare_pairs, own_pairs
from apps.runs.samples import Sample
from apps.runs.selectors import grades_of
from apps.runs.sheets import Sheet, sheet_of, until_decided
from apps.traces.spans import sum_known

# A live run of this many attempts has its summary stored, and a worker renews it.
LARGE = 10_000
# So that no more than this share of the time goes on renewing one run's figures.
RENEWING_SHARE = 1 / 20


def summary_of(run: Run) -> results.Summary:
    """A finished run's is exact. A large live run's may be some seconds old, and has no gate."""
    if run.summary:
        return results.Summary.model_validate(run.summary)
    return _renew(run) if run.total >= LARGE else summarise(run)


def renew_live_summaries() -> None:
    due = Run.objects.filter(finished_at=None, summary_expires_at__lt=timezone.now())
    for run_id in due.values_list("id", flat=True):
        with alone(f"summary {run_id}") as is_alone:
            if is_alone and (run := due.filter(id=run_id).first()):
                _renew(run)


def _renew(run: Run) -> results.Summary:
    began, summary = timezone.now(), summarise(run)
    unchanged = Run.objects.filter(
        id=run.id, finished_at=None, resumed_at=run.resumed_at, overruled_at=run.overruled_at
    )
    unchanged.update(summary=summary.model_dump(mode="json"), summary_expires_at=next_due(began))
    return summary


def next_due(began: datetime) -> datetime:
    """When to do again the work that has just ended."""
    return began + (timezone.now() - began) / RENEWING_SHARE


def summarise(run: Run) -> results.Summary:
    sheet, spending, criteria = sheet_of(run), _spending(run), _criteria(run)
    labels, repeats = [spec.label for spec in run.specs], run.repeats
    values = [
        _value(run, sheet, index, spending[index], criteria[index]) for index in range(len(labels))
    ]
    cells = [
        results.CellResult(
            id=cell.id,
            label=labels[cell.number // repeats],
            repeat=cell.number % repeats + 1,
            **vars(Sample(run, sheet, slice(cell.number, cell.number + 1)).counts),
        )
        for cell in run.cells.all()
    ]
    own = compare_pairs(until_decided(run, sheet), own_pairs(run), is_sequential=run.is_sequential)
    against, marks = _baseline_matchup(run), Counter(sheet.task_marks())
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
            f"{name}_tasks": sum(marks[each] for each in shown(name, marks, repeats))
            for name in ("flaky", "failed", "error", "suspect")
        },
    )


def _baseline_matchup(run: Run) -> Matchup | None:
    if not (run.finished_at and run.baseline_run):
        return None
    return sharing.matchup(run.baseline_run, run)[1]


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
        grades_of(run)
        .filter(grading_pass=run.grading_pass)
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


def _value(
    run: Run,
    sheet: Sheet,
    index: int,
    spending: dict[str, Any],
    criteria: list[results.CriterionResult],
) -> results.ValueResult:
    side, tries = Side.of(run, index), range(1, run.repeats + 1)
    sample = Sample(run, sheet, side.cells)
    return results.ValueResult(
        label=side.label,
        tasks=sample.rates.total(),
        interval=sample.interval(),
        score_interval=sample.score_interval(),
        pass_hat_k=[sample.mean_chance(intervals.pass_hat_k, k) for k in tries],
        pass_at_k=[sample.mean_chance(intervals.pass_at_k, k) for k in tries],
        criteria=criteria,
        **vars(sample.counts),
        **spending,
    )
