"""Starting, stopping and ending runs."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import DateTimeField, F, Func
from django.db.models.functions import Now
from django.utils import timezone
from pydantic import Field

from apps.accounts.actors import Actor
from apps.accounts.models import User
from apps.agents.providers import providers_of
from apps.benchmarks.axes import saved_specs
from apps.benchmarks.models import Benchmark
from apps.benchmarks.selectors import datasets_of
from apps.benchmarks.services import archive_benchmark
from apps.core.api import Input
from apps.core.disk import check_room
from apps.core.jobs import enqueue
from apps.datasets import selectors as dataset_selectors
from apps.datasets.models import Dataset, Revision, Version
from apps.engine.calls import DEFAULT_TIMEOUT
from apps.engine.spending.budgets import MOST_OUTPUT_TOKENS
from apps.runs import baselines, caps, must_pass
from apps.runs.answerers import check_answerable
from apps.runs.criteria import check_gradable, criteria_in
from apps.runs.models import (
    ALONE_FROM,
    Attempt,
    Cell,
    Lease,
    Outcome,
    Run,
    Status,
    StopReason,
)
from apps.runs.summary import summarise
from apps.traces.models import Call, Kind

MOST_REPEATS = 5
MOST_CONCURRENCY = 10_000
MOST_ATTEMPTS = 10_000_000
MOST_COST = 1_000_000
DEFAULT_CONCURRENCY = 16
LEASE_TIME = timedelta(seconds=10)


class RunOptions(Input):
    runs_per_task: int = Field(default=1, ge=1, le=MOST_REPEATS)
    concurrency: int = Field(default=DEFAULT_CONCURRENCY, ge=1, le=MOST_CONCURRENCY)
    timeout: float = Field(default=DEFAULT_TIMEOUT, gt=0, le=3600, description="Seconds a call")
    seed: int | None = Field(default=None, ge=0, lt=2**53, description="Fixes the order of tasks")
    max_cost_usd: Decimal | None = Field(default=None, gt=0, le=MOST_COST, description="Judges too")
    max_output_tokens: int = Field(
        default=MOST_OUTPUT_TOKENS, ge=1, le=1_000_000, description="Of each call, under a cap"
    )
    stop_when_decided: bool = False
    baseline_run_id: UUID | None = Field(default=None, description="A finished run to compare with")
    fail_on_regression: bool = Field(
        default=False,
        description="Against baselineRunId, else the pinned run, else the first value",
    )


@transaction.atomic
def start_run(*, benchmark: Benchmark, started_by: User | None, options: RunOptions) -> Run:
    check_room()
    benchmark.refresh_from_db(from_queryset=Benchmark.objects.select_for_update(no_key=True))
    providers = providers_of(benchmark.workspace.organization)
    specs = saved_specs(benchmark.workspace, benchmark.choices)
    benchmark.axis_values = [spec.model_dump(mode="json") for spec in specs]
    datasets = datasets_of(benchmark)
    versions = [_version_to_run(dataset) for dataset in datasets]
    for spec in specs:
        check_answerable(versions, spec, providers)
    run = Run(
        workspace=benchmark.workspace,
        benchmark=benchmark,
        number=benchmark.run_count + 1,
        started_by=started_by,
        axis=benchmark.axis,
        axis_values=benchmark.axis_values,
        judge_model=benchmark.judge_model,
        criteria=benchmark.criteria,
        awaits_spans=any(spec.endpoint for spec in specs),
        threshold=benchmark.threshold,
        repeats=options.runs_per_task,
        concurrency=options.concurrency,
        timeout=options.timeout,
        max_output_tokens=options.max_output_tokens,
        stop_when_decided=options.stop_when_decided,
        is_sequential=options.stop_when_decided,
        fail_on_regression=options.fail_on_regression,
        seed=secrets.randbits(53) if options.seed is None else options.seed,
        task_count=sum(version.task_count for version in versions),
        tasks_without_criteria=sum(
            check_gradable(version, benchmark.criteria, benchmark.judge_model, providers)
            for version in versions
        ),
        unsaved_changes_left_out=any(map(dataset_selectors.unsaved_changes, datasets)),
    )
    if run.total > MOST_ATTEMPTS:
        raise ValidationError(f"{run.total:,} attempts are over the limit of {MOST_ATTEMPTS:,}.")
    run.baseline_run = baselines.baseline_for(run, options.baseline_run_id)
    if run.stop_when_decided:
        _check_may_stop_early(run, versions)
    if options.max_cost_usd is not None:
        caps.set_cap(run, options.max_cost_usd)
    caps.check_priced(run, criteria_in(versions, run.judge_model, run.criteria), providers)
    run.save()
    run.versions.set(versions)
    benchmark.run_count = run.number
    benchmark.save(update_fields=["run_count", "axis_values"])
    _create_attempts(run, versions)
    baselines.check_shares_tasks(run)
    enqueue("runs.execute", str(run.id))
    return run


def _check_may_stop_early(run: Run, versions: list[Version]) -> None:
    if len(run.specs) < 2:
        problem = "Only a run that compares two or more values can stop when it is decided."
    elif run.fail_on_regression and run.baseline_run:
        problem = (
            "A run that is gated against another run cannot stop when its own comparison is "
            "decided, since the tasks so far may be too few to show a regression."
        )
    elif must_pass.has_tasks(versions) or must_pass.has_criteria(versions, run.criteria):
        problem = (
            "A run with tasks or criteria that must pass (mustPass) has to try them all, "
            "so it cannot stop when it is decided."
        )
    else:
        return
    raise ValidationError({"stop_when_decided": problem})


def _version_to_run(dataset: Dataset) -> Version:
    if dataset.archived_at:
        raise ValidationError(f"{dataset.name} is archived. Take it out of this evaluation.")
    version = dataset_selectors.latest_version(dataset)
    if version is None:
        raise ValidationError(f"{dataset.name} has no saved version yet. Save one first.")
    return version


def _create_attempts(run: Run, versions: list[Version]) -> None:
    """Task by task in a seeded random order, so that a partial run is a fair sample."""
    Cell.objects.bulk_create(Cell(run=run, number=number) for number in range(run.cell_count))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {Attempt._meta.db_table} (run_id, revision_id, task_number, cell_number)
                SELECT %(run)s, task.id, task.number, cell FROM (
                    SELECT revision.id, row_number() OVER (ORDER BY place, position) AS number
                    FROM unnest(%(datasets)s::uuid[], %(versions)s::int[])
                        WITH ORDINALITY AS saved(dataset_id, version, place)
                    JOIN {Revision._meta.db_table} revision USING (dataset_id)
                    WHERE first_version <= version
                      AND (until_version IS NULL OR until_version > version)
                ) task, generate_series(0, %(cells)s - 1) cell
                ORDER BY hashint8extended(task.number, %(seed)s), task.number, cell""",
            {
                "run": run.id,
                "datasets": [version.dataset_id for version in versions],
                "versions": [version.number for version in versions],
                "cells": run.cell_count,
                "seed": run.seed,
            },
        )


def lock_run(run: Run) -> None:
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))


def store_summary(run: Run, *, keeping: Sequence[str] = ()) -> None:
    """After a change to a locked run's attempts. A live run's is worked out when it is read."""
    kept = {name: run.summary[name] for name in keeping if run.summary}
    run.summary = summarise(run).model_dump(mode="json") | kept if run.finished_at else None
    run.save(update_fields=["summary"])


@transaction.atomic
def stop_run(*, run: Run, reason: str = StopReason.USER, note: str = "") -> None:
    """The run ends once its workers have stored what they hold, which takes a moment."""
    lock_run(run)
    if not run.is_ending:
        run.stop_reason, run.stop_note = reason, note
        run.save(update_fields=["stop_reason", "stop_note"])
    end_if_over(run=run)


def archive_with_runs(*, actor: Actor, benchmark: Benchmark) -> None:
    """Once hidden, a run could go on spending with no page to stop it from."""
    for run in benchmark.runs.filter(finished_at=None):
        stop_run(run=run)
    archive_benchmark(actor=actor, benchmark=benchmark)


@transaction.atomic
def fail_run(*, run: Run, error: str) -> None:
    lock_run(run)
    if not run.is_ending:
        run.error = error
        run.save(update_fields=["error"])


def drop_expired_leases(run: Run) -> None:
    # A locked lease is being renewed this instant, and waiting for it could deadlock.
    expired = run.leases.filter(expires_at__lt=Now()).select_for_update(skip_locked=True)
    # Nobody could renew while the database was away, and they may still hold paid results.
    back_at = Func(function="pg_postmaster_start_time", output_field=DateTimeField())
    expired = expired.alias(back_at=back_at).filter(back_at__lt=Now() - LEASE_TIME)
    if ids := list(expired.values_list("id", flat=True)):
        held = run.attempts.filter(outcome=Outcome.NOT_RUN, lease_id__in=ids)
        held.filter(crashes__lt=ALONE_FROM).update(crashes=F("crashes") + 1)
        Lease.objects.filter(id__in=ids).delete()


@transaction.atomic
def end_if_over(*, run: Run) -> None:
    """Gives the run its last status and its results in one step, once no worker holds a part."""
    lock_run(run)
    drop_expired_leases(run)
    is_over = run.is_ending or not run.attempts_left
    if run.finished_at or not is_over or run.leases.exists():
        return
    if not run.is_ending and not run.answered:
        run.error = f"No call was answered. {run.attempts.order_by('id')[0].error}"
    elif not run.is_ending:
        run.error = _never_replied(run)
    if run.error:
        run.status = Status.FAILED
    elif run.done == run.total:
        run.status, run.stop_reason, run.decided_at_attempt = Status.COMPLETED, "", None
    else:
        run.status, run.stop_reason = Status.STOPPED, run.stop_reason or run.parked_for
    run.finished_at = timezone.now()
    run.summary, run.summary_expires_at = summarise(run).model_dump(mode="json"), None
    run.save()


def _never_replied(run: Run) -> str:
    """A value that gave no reply at all is wrongly set up, and has not scored 0%."""
    for value, spec in enumerate(run.specs):
        cells = range(value * run.repeats, (value + 1) * run.repeats)
        own = run.attempts.filter(cell_number__in=cells)
        if spec.recorded or own.exclude(outcome=Outcome.AGENT_ERROR, cost=None).exists():
            continue
        calls = Call.objects.filter(turn__session__in=own.values("session_id"), kind=Kind.MODEL)
        if not calls.filter(error="").exists():
            return f"{spec.label} never replied. {own.earliest('id').error}"
    return ""
