"""The release gate: whether a run that has ended lets a change through."""

from collections.abc import Iterator

from apps.core.templatetags.formats import p_value, signed_points
from apps.core.text import counted
from apps.runs import must_pass
from apps.runs.models import Run, StopReason
from apps.runs.pairs import Matchup, Side
from apps.runs.results import Check, ComparisonResult, Gate
from apps.runs.sheets import Sheet

LISTED_TASKS = 100
CUT_SHORT: dict[str, str] = {
    StopReason.USER: "Someone stopped the run before its end.",
    StopReason.SPEND_CAP: "A spend cap stopped the run before its end.",
}


def gate_of(run: Run, own: Matchup, against_baseline: Matchup | None) -> Gate | None:
    """None if the run was given nothing to meet."""
    checks = [
        *_threshold(run, own.sheet),
        *_regression(run, against_baseline or own),
        *_must_pass(run),
    ]
    if not checks:
        return None
    checks.insert(0, ending(run))
    reasons = [each.detail for each in checks if not each.passed]
    return Gate(passed=not reasons, reasons=reasons, checks=checks)


def ending(run: Run) -> Check:
    if not run.finished_at:
        problem = "The run has not ended."
    elif run.is_whole:
        problem = ""
    elif run.error:
        problem = "The run failed."
    else:
        problem = CUT_SHORT.get(run.stop_reason, "Some attempts have not run. Resume it.")
    return Check(
        name="The run finished",
        passed=not problem,
        detail=problem or "The run did all that it needed to.",
    )


def _gated(run: Run) -> list[Side]:
    """Every value but the baseline, or the only one."""
    sides = [Side.of(run, value) for value in range(len(run.specs))]
    return sides[1:] or sides


def _threshold(run: Run, sheet: Sheet) -> Iterator[Check]:
    if run.threshold is None:
        return
    total = run.repeats * len(sheet.numbers)
    for side in _gated(run):
        passed = sum(each.passed * tasks for each, tasks in sheet.tallies(side.cells).items())
        is_met = passed * 100 >= run.threshold * total - 1e-6
        yield Check(
            name=f"Threshold: {side.label}",
            passed=is_met,
            detail=f"{side.label} passed {passed:,} of {total:,} attempts, "
            f"{'which meets' if is_met else 'below'} the threshold of {run.threshold:g}%.",
        )


def _regression(run: Run, matchup: Matchup) -> Iterator[Check]:
    if not run.fail_on_regression:
        return
    gated = {side.value for side in _gated(run)}
    for pair, found in zip(matchup.pairs, matchup.comparisons, strict=True):
        # A run's own baseline may be weak on purpose, so it answers only to its former self.
        if pair.candidate.value in gated or found.candidate == found.baseline:
            yield Check(
                name=f"No regression: {found.candidate}",
                passed=bool(found.tasks) and found.verdict not in ("worse", "incomplete"),
                detail=_finding(found),
                task_count=found.regressed,
                task_numbers=list(pair.moved(matchup.sheet)["regressed"][:LISTED_TASKS]),
            )


def _finding(found: ComparisonResult) -> str:
    if not found.tasks:
        return f"{found.candidate} and {found.against} have no graded task in common."
    figures = f"{signed_points(found.difference)} points, p {p_value(found.p_value)}"
    missing = " Missing results could change the verdict." * (found.verdict == "incomplete")
    effect = f"It breaks {counted(found.regressed, 'task')} and fixes {found.improved:,}."
    return f"{found.claim} ({figures}). {effect}{missing}"


def _must_pass(run: Run) -> Iterator[Check]:
    found = {}
    if must_pass.has_tasks(run.versions.all()):
        found["tasks"] = must_pass.failed_tasks(run, listed=LISTED_TASKS)
    if must_pass.has_criteria(run.graded_by(), run.criteria):
        found["criteria"] = must_pass.failed_criteria(run, listed=LISTED_TASKS)
    for kind, by_value in found.items():
        for side in _gated(run):
            failed = by_value.get(side.value, must_pass.Failures())
            if not failed.tasks:
                detail = f"passed all the {kind} that it must"
            elif kind == "tasks":
                detail = f"did not pass {counted(failed.tasks, 'task')} that it must"
            else:
                names = ", ".join(f"“{name}”" for name in failed.criteria)
                detail = f"must pass {names}, and did not on {counted(failed.tasks, 'task')}"
            yield Check(
                name=f"Must-pass {kind}: {side.label}",
                passed=not failed.tasks,
                detail=f"{side.label} {detail}.",
                task_count=failed.tasks,
                task_numbers=list(failed.numbers),
            )
