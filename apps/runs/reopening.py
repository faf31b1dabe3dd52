"""Giving a finished run more to do: Resume, Retry errors and Regrade. Nothing is paid for twice."""

from collections.abc import Callable
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from pydantic import Field

from apps.agents.providers import providers_of
from apps.core.api import Input
from apps.core.disk import check_room
from apps.core.jobs import enqueue
from apps.core.templatetags.formats import money
from apps.core.text import ERASED
from apps.datasets.selectors import latest_version
from apps.runs import caps
from apps.runs.criteria import check_gradable, criteria_for, criteria_in
from apps.runs.models import Grade, Outcome, Run, Status, StopReason
from apps.runs.services import MOST_COST, end_if_over, lock_run

Action = Callable[..., int | None]
UNDONE = {"outcome": Outcome.NOT_RUN, "score": None, "is_parked": False, "crashes": 0}


class Reopening(Input):
    max_cost_usd: Decimal | None = Field(
        default=None, gt=0, le=MOST_COST, description="A new cap on all that the run has cost"
    )


def _lock(run: Run, options: Reopening, *, may_be_going: bool = False) -> None:
    lock_run(run)
    if not run.finished_at and (run.is_ending or not may_be_going):
        raise ValidationError("This run has not ended yet. Wait for it, or stop it first.")
    if options.max_cost_usd is not None:
        caps.set_cap(run, options.max_cost_usd)
        if (spent := caps.charged(run) or 0) >= options.max_cost_usd:
            problem = f"The run has used {money(spent)} already. Give a cap above that."
            raise ValidationError({"max_cost": problem})
        run.save(update_fields=["max_cost"])


def _reopen(run: Run, *, with_agents: bool = True) -> None:
    check_room()
    criteria = criteria_in(run.graded_by(), run.judge_model, run.criteria)
    caps.check_priced(
        run, criteria, providers_of(run.workspace.organization), with_agents=with_agents
    )
    waiting = run.attempts.filter(outcome=Outcome.NOT_RUN)
    run.parked = waiting.filter(is_parked=True).count()
    run.done = run.done_before = run.total - waiting.count()
    run.parked_for = (run.stop_reason or run.parked_for) if run.parked else ""
    run.seconds_before = run.seconds or 0
    run.resumed_at, run.finished_at = timezone.now(), None
    run.status, run.stop_reason, run.stop_note, run.error = Status.RUNNING, "", "", ""
    run.started_at = run.started_at or run.resumed_at
    run.summary = run.summary_expires_at = None
    run.awaits_spans = any(spec.endpoint for spec in run.specs)
    run.save()
    end_if_over(run=run)
    enqueue("runs.execute", str(run.id))


def _park_the_rest(run: Run) -> None:
    """Retry and Regrade do their own part only, and all of it."""
    run.attempts.filter(outcome=Outcome.NOT_RUN, is_parked=False).update(is_parked=True)
    run.stop_when_decided = False


@transaction.atomic
def resume(*, run: Run, options: Reopening) -> None:
    """Runs what was not run. A run that is going, or complete, only takes the new cap."""
    _lock(run, options, may_be_going=True)
    if not run.finished_at or run.done == run.total:
        return
    if run.stop_reason == StopReason.DECIDED:
        run.stop_when_decided = False
    run.decided_at_attempt = None
    run.attempts.filter(outcome=Outcome.NOT_RUN, is_parked=True).update(is_parked=False)
    _reopen(run)


@transaction.atomic
def retry_errors(*, run: Run, options: Reopening) -> int:
    """Asks again where the agent erred, and grades again where a judge did. Returns how many."""
    _lock(run, options)
    unanswered = run.attempts.filter(outcome=Outcome.AGENT_ERROR)
    ungraded = run.attempts.exclude(outcome=Outcome.NOT_RUN).filter(score=None)
    if not (unanswered.exists() or ungraded.exists()):
        return 0
    _park_the_rest(run)
    erred = Grade.objects.filter(attempt__in=ungraded, grading_pass=run.grading_pass, passed=None)
    erred.update(grading_pass=None)
    count = ungraded.update(**UNDONE, error="")
    asked = unanswered.update(**UNDONE, error="", is_outage=False)
    _reopen(run, with_agents=bool(asked))
    return count + asked


@transaction.atomic
def regrade(*, run: Run, options: Reopening) -> int:
    """Grades the stored answers by the latest saved criteria. Returns how many there are."""
    _lock(run, options)
    erased = run.attempts.filter(answer=ERASED, revision__prompt=ERASED)
    answered = run.attempts.exclude(answer=None).exclude(id__in=erased)
    if not answered.exists():
        raise ValidationError("This run has no answers to grade.")
    run.earlier_passes.create(
        number=run.grading_pass,
        judge_model=run.judge_model,
        criteria_versions=run.criteria_versions,
        summary=run.summary,
    )
    benchmark, providers = run.benchmark, providers_of(run.workspace.organization)
    latest = [latest_version(each.dataset) or each for each in run.versions.all()]
    run.criteria, run.judge_model = benchmark.criteria, benchmark.judge_model
    run.criteria_versions = {str(each.dataset_id): each.number for each in latest}
    without = (check_gradable(each, run.criteria, run.judge_model, providers) for each in latest)
    run.tasks_without_criteria = min(sum(without), run.task_count)
    # With their text gone they cannot be graded again, so their grades stand.
    standing = Grade.objects.filter(attempt__in=erased, grading_pass=run.grading_pass)
    standing.update(grading_pass=run.grading_pass + 1)
    run.grading_pass += 1
    _park_the_rest(run)
    _keep_overrules(run)
    # An attempt that was half graded had no outcome, though its grades would suggest one.
    halves = Grade.objects.filter(attempt__in=answered.filter(outcome=Outcome.NOT_RUN))
    halves.filter(grading_pass=run.grading_pass - 1).update(grading_pass=None)
    count = answered.update(**UNDONE, error="")
    _reopen(run, with_agents=False)
    return count


def _keep_overrules(run: Run) -> None:
    """A person's verdict stands for as long as the criterion that they overruled does."""
    shared = {each.dataset_id: each for each in run.graded_by()}
    overrules = run.overrules.filter(grade__grading_pass=run.grading_pass - 1)
    for overrule in overrules.select_related("grade__criterion", "grade__attempt__revision"):
        grade = overrule.grade
        task = grade.attempt.revision
        version = shared[task.dataset_id]
        own = (version.tasks().filter(task_id=task.task_id).first() or task).criteria
        criteria = criteria_for([*version.criteria, *run.criteria], own, run.judge_model)
        if grade.criterion.digest in {each.digest() for each in criteria}:
            grade.pk, grade.grading_pass, grade.session_id = None, run.grading_pass, None
            grade.save(force_insert=True)
            overrule.grade = grade
            overrule.save(force_insert=True)
