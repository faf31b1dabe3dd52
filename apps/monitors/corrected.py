"""A monitor's pass rate, corrected for the errors that random ratings show in its judges."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Exists, OuterRef, Q

from apps.core.keeping import kept_briefly
from apps.core.subqueries import select_from
from apps.feedback.calibration import Study, calibrations, random_confusion
from apps.feedback.corrections import Decided, correct
from apps.grading.definitions import Definition, Judge
from apps.grading.statistics.confusion import Confusion
from apps.grading.statistics.correction import FEWEST_RATED, Judged
from apps.monitors.figures import WITH_GRADES, Figures, patterns_in
from apps.monitors.models import Monitor
from apps.monitors.schemas import JudgeCorrection
from apps.traces.reach import Reach

# The judge decides a request that would pass with its full score and fail with none.
VERDICT = """
    LATERAL (
        SELECT CASE
            WHEN sum(weight * CASE WHEN is_judge THEN 1 ELSE score END) >= mark * sum(weight)
                AND sum(weight * CASE WHEN is_judge THEN 0 ELSE score END) < mark * sum(weight)
            THEN bool_and(passed) FILTER (WHERE is_judge) END AS verdict
        FROM jsonb_to_recordset(grades)
                AS grade(weight float, score float, passed bool, fingerprint text),
            LATERAL (SELECT fingerprint = %s AS is_judge, %s::float - 1e-9 AS mark) terms
        GROUP BY mark
    ) judged"""
TOTALS = f"SELECT state, verdict, sum(alike)::bigint FROM {WITH_GRADES}, {VERDICT} GROUP BY 1, 2"
DECIDED = f"SELECT turn_id, verdict FROM result, {VERDICT} WHERE verdict IS NOT NULL"


def corrected(
    monitor: Monitor, criteria: Sequence[Definition], figures: Figures, reach: Reach
) -> list[JudgeCorrection]:
    """One for each of its judges that is tied to a scorecard question."""
    names = {e.fingerprint(monitor.judge_model): e.name for e in criteria if isinstance(e, Judge)}
    is_own = Q(Exists(figures.graded.filter(turn=OuterRef("turn_id"))))
    found = []
    for calibration in calibrations(monitor.workspace).filter(fingerprint__in=names).order_by("id"):
        fingerprint, elsewhere = calibration.fingerprint, None
        decided = _decided(monitor, figures, Study(calibration, reach, Q(is_random=True) & is_own))
        if decided and decided.rated.total < FEWEST_RATED:
            elsewhere = random_confusion(monitor.workspace, reach, fingerprint, ~is_own)
        found.append(
            JudgeCorrection(
                name=names[fingerprint],
                fingerprint=fingerprint,
                calibration_id=calibration.id,
                **correct(decided, elsewhere or Confusion()),
            )
        )
    return found


def _decided(monitor: Monitor, figures: Figures, study: Study) -> Decided | None:
    terms = (study.calibration.fingerprint, monitor.pass_mark)
    counts: Counter[bool | str] = Counter()
    for state, verdict, count in kept_briefly(
        (figures.key, terms), lambda: select_from(patterns_in(figures.graded), TOTALS, *terms)
    ):
        counts[state if verdict is None else verdict] += count
    if not (answers := counts[True] + counts[False]):
        return None
    rated = {each.subject.turn_id: each for each in study.rated}
    rows = figures.graded.filter(turn_id__any=list(rated)).values("turn_id", "grades")
    pairs = [
        (rated[turn_id].unit, verdict, people)
        for turn_id, verdict in select_from(rows, DECIDED, *terms)
        if (people := rated[turn_id].passed) is not None
    ]
    sizes = (counts[each] * figures.total.worth for each in (True, False, "passed", "failed"))
    return Decided(answers, Judged(*sizes), Confusion.of(pairs))
