"""The run that another is held against: choosing it, and pinning it."""

from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.benchmarks.models import Benchmark
from apps.runs import selectors
from apps.runs.models import Run
from apps.runs.sharing import name_of, share_tasks

FIELD = "baseline_run_id"


def baseline_for(run: Run, given: UUID | None) -> Run | None:
    """Of a run about to start. With none, a regression is one against its own first value."""
    wanted = given or (run.benchmark.pinned_run_id if run.fail_on_regression else None)
    if wanted is None:
        if run.fail_on_regression and len(run.specs) < 2:
            problem = (
                "There is nothing to regress from. Name a baseline run (--baseline-run), "
                "pin a run of this evaluation, or compare two or more values."
            )
            raise ValidationError({"fail_on_regression": problem})
        return None
    baseline = selectors.runs(run.workspace).filter(id=wanted).first()
    if baseline is None:
        raise ValidationError({FIELD: "This workspace has no such baseline run."})
    if not baseline.is_whole:
        name = name_of(baseline, seen_from=run).name
        raise ValidationError({FIELD: f"The baseline, {name}, is unfinished. Let it finish first."})
    return baseline


def check_shares_tasks(run: Run) -> None:
    if run.baseline_run and not share_tasks(run.baseline_run, run):
        name = name_of(run.baseline_run, seen_from=run).name
        raise ValidationError({FIELD: f"The baseline, {name}, shares no task with this run."})


def usual_baseline(run: Run) -> Run | None:
    """For a comparison that names none: its own, else the pinned run, else the one before."""
    others = selectors.runs(run.workspace).exclude(id=run.id)
    earlier = others.filter(benchmark=run.benchmark_id, number__lt=run.number).order_by("-number")
    for named in (run.baseline_run_id, run.benchmark.pinned_run_id):
        if named and (found := others.filter(id=named).first()):
            return found
    return earlier.first()


@transaction.atomic
def set_pinned(*, actor: Actor, run: Run, is_pinned: bool) -> None:
    """An evaluation has one pinned run. Unpinning any other changes nothing."""
    benchmark = run.benchmark
    benchmark.refresh_from_db(from_queryset=Benchmark.objects.select_for_update(no_key=True))
    if is_pinned == (benchmark.pinned_run_id == run.id):
        return
    if is_pinned and not run.is_whole:
        raise ValidationError("This run is unfinished, so it cannot be pinned.")
    benchmark.pinned_run_id = run.id if is_pinned else None
    benchmark.save(update_fields=["pinned_run_id"])
    action = "run.pinned" if is_pinned else "run.unpinned"
    audit.record(actor, action, f"{benchmark.name}, run {run.number}")
