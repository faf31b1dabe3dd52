"""A run's pass rates, corrected for the errors that random ratings show in its judges."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Q

from apps.core.api import Schema
from apps.feedback.calibration import Study, calibrations, random_confusion
from apps.feedback.corrections import Correction, Decided, correct
from apps.feedback.models import Calibration
from apps.grading.library import AnyJudge
from apps.grading.models import CriterionRevision
from apps.grading.statistics.confusion import Confusion
from apps.grading.statistics.correction import FEWEST_RATED, Judged
from apps.runs.criteria import judge_sets
from apps.runs.keeping import kept_for
from apps.runs.models import Attempt, Grade, Overrule, Run
from apps.runs.results import ValueResult
from apps.runs.selectors import bounds
from apps.runs.summary import summary_of
from apps.traces.reach import Reach

# Each attempt that counts in the pass rate, with the judge's verdict if that decides it. The
# verdict is the judge's own: people overrule the mistakes that they have seen, such as the rated
# ones, so the sample would otherwise make the judge look perfect.
ATTEMPTS = f"""
    SELECT attempt.id, cell_number / %(repeats)s AS value, task_number,
        outcome = 'passed' AS passed,
        CASE WHEN bool_and(grade.passed IS TRUE OR criterion_id = ANY(%(judge)s))
            THEN bool_and(CASE WHEN grade_id IS NULL THEN grade.passed ELSE original_passed END)
                FILTER (WHERE criterion_id = ANY(%(judge)s)) END AS verdict
    FROM {Attempt._meta.db_table} attempt
    LEFT JOIN {Grade._meta.db_table} grade ON attempt_id = attempt.id AND grading_pass = %(pass)s
        AND attempt_id BETWEEN %(first)s AND %(last)s
    LEFT JOIN {Overrule._meta.db_table} overrule ON grade_id = grade.id
    WHERE attempt.run_id = %(run)s AND outcome IN ('passed', 'failed', 'agent_error')
    GROUP BY attempt.id"""
# As in the raw rate, a task counts once, shared among its graded repeats.
TOTALS = f"""
    SELECT value, sum(passes + fails)::int, sum(passes / graded), sum(fails / graded),
        sum(fixed / graded), sum((graded - passes - fails - fixed) / graded)
    FROM (
        SELECT value, count(*)::float AS graded, count(*) FILTER (WHERE verdict) AS passes,
            count(*) FILTER (WHERE NOT verdict) AS fails,
            count(*) FILTER (WHERE verdict IS NULL AND passed) AS fixed
        FROM ({ATTEMPTS}) attempt GROUP BY task_number, value
    ) task GROUP BY value"""
DECIDED = f"""
    SELECT id, value, verdict FROM ({ATTEMPTS}) attempt
    WHERE id = ANY(%(rated)s) AND verdict IS NOT NULL"""


class CorrectedValue(Correction):
    label: str
    pass_rate: float | None
    interval: tuple[float, float] | None


class CorrectedJudge(Schema):
    name: str
    model: str
    fingerprint: str
    calibration_id: UUID | None
    values: list[CorrectedValue]

    @property
    def needs_ratings(self) -> bool:
        return any(each.ratings_needed for each in self.values)


class Corrected(Schema):
    run_id: UUID
    judges: list[CorrectedJudge]


def judges_in(run: Run) -> dict[str, list[AnyJudge]]:
    """By fingerprint. One judge may go by several names and weights."""
    found: dict[str, list[AnyJudge]] = defaultdict(list)
    for version in sorted(run.graded_by(), key=lambda each: each.id):
        for _, judges in judge_sets(version, run.judge_model, run.criteria):
            for each in judges:
                found[each.fingerprint(run.judge_model)].append(each)
    return dict(sorted(found.items(), key=lambda item: (item[1][0].name, item[0])))


def corrected(run: Run, reach: Reach) -> Corrected:
    """It has no judges until the run has ended."""
    values = summary_of(run).values if run.finished_at else []
    graded = {each.name for value in values for each in value.criteria}
    if not graded:
        return Corrected(run_id=run.id, judges=[])
    tied = {each.fingerprint: each for each in calibrations(run.workspace)}
    judges = []
    for fingerprint, copies in judges_in(run).items():
        if graded & {each.name for each in copies}:
            calibration = tied.get(fingerprint)
            judges.append(
                CorrectedJudge(
                    name=copies[0].name,
                    model=copies[0].model or run.judge_model,
                    fingerprint=fingerprint,
                    calibration_id=calibration.id if calibration else None,
                    values=_values(run, reach, calibration, copies, values) if calibration else [],
                )
            )
    return Corrected(run_id=run.id, judges=judges)


def _values(
    run: Run,
    reach: Reach,
    calibration: Calibration,
    copies: Sequence[AnyJudge],
    values: Sequence[ValueResult],
) -> list[CorrectedValue]:
    decided = _decided(run, Study(calibration, reach, Q(is_random=True, attempt__run=run)), copies)
    elsewhere = None
    if any(each.rated.total < FEWEST_RATED for each in decided.values()):
        others = ~Q(attempt__run=run)
        elsewhere = random_confusion(run.workspace, reach, calibration.fingerprint, others)
    return [
        CorrectedValue(
            label=value.label,
            pass_rate=value.pass_rate,
            interval=value.interval,
            **correct(decided.get(index), elsewhere or Confusion()),
        )
        for index, value in enumerate(values)
    ]


def _decided(run: Run, study: Study, copies: Sequence[AnyJudge]) -> dict[int, Decided]:
    revisions = CriterionRevision.objects.filter(
        organization_id=run.workspace.organization_id, digest__in={e.digest() for e in copies}
    )
    rated = {each.subject.attempt_id: each for each in study.rated if each.subject.attempt_id}
    parameters = {
        "run": run.id,
        "repeats": run.repeats,
        "pass": run.grading_pass,
        "judge": list(revisions.values_list("id", flat=True)),
    }
    pairs = defaultdict(list)
    ends = (min(rated, default=0), max(rated, default=0))
    for attempt_id, value, verdict in _rows(DECIDED, parameters | {"rated": list(rated)}, ends):
        if (people := rated[attempt_id].passed) is not None:
            pairs[value].append((rated[attempt_id].unit, verdict, people))
    state = ("judged", study.calibration.fingerprint)
    totals = kept_for(
        [run], state, lambda: _rows(TOTALS, parameters, bounds(run.attempts.all(), "id"))
    )
    # The order of a sum moves its last digits, and those would move the draws.
    return {
        value: Decided(answers, Judged(*(round(e, 4) for e in sums)), Confusion.of(pairs[value]))
        for value, answers, *sums in totals
        if answers
    }


def _rows(query: str, parameters: dict[str, Any], ends: tuple[int, int]) -> list[Any]:
    """`ends` bound the attempts' ids, or the planner might read every run's grades."""
    with connection.cursor() as cursor:
        cursor.execute(query, parameters | {"first": ends[0], "last": ends[1]})
        return list(cursor.fetchall())
