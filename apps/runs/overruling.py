"""A person's verdict in place of a criterion's."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.core.text import storable
from apps.grading.definitions import parse_definition
from apps.grading.verdicts import Verdict, combine
from apps.runs.execution.jobs import OUTCOMES
from apps.runs.models import Attempt, Grade, Overrule, Run
from apps.runs.services import lock_run, store_summary

LONGEST_REASON = 2000


@transaction.atomic
def overrule(*, actor: Actor, run: Run, grade_id: int, passed: bool, reason: str) -> Attempt:
    """Doing it again changes the verdict or the reason, and keeps the criterion's own."""
    reason = storable(reason).replace("\r\n", "\n").strip()
    if not 0 < len(reason) <= LONGEST_REASON:
        raise ValidationError(f"Give a reason, of at most {LONGEST_REASON:,} characters.")
    grade = _locked_grade(run, grade_id)
    record = getattr(grade, "overrule", None) or Overrule(
        grade=grade, run=run, original_score=grade.score, original_passed=grade.passed
    )
    if passed == record.original_passed:
        raise ValidationError(
            f"{grade.criterion.name} itself {OUTCOMES[passed].label.lower()} this answer, "
            "so that overrules nothing."
        )
    record.author, record.reason = actor.user, reason
    record.save()
    _set_verdict(actor, "grade.overruled", run, grade, Verdict.of(passed, reason))
    return grade.attempt


@transaction.atomic
def undo(*, actor: Actor, run: Run, grade_id: int) -> Attempt:
    grade = _locked_grade(run, grade_id)
    if record := getattr(grade, "overrule", None):
        original = Verdict(record.original_score, record.original_passed, grade.reason)
        record.delete()
        _set_verdict(actor, "grade.restored", run, grade, original)
    return grade.attempt


def _locked_grade(run: Run, grade_id: int) -> Grade:
    lock_run(run)
    grades = Grade.objects.filter(attempt__run=run, grading_pass=run.grading_pass)
    grade = grades.filter(id=grade_id).select_related("attempt", "criterion", "overrule").first()
    if grade is None:
        raise ValidationError("That grade does not belong to this run.")
    return grade


def _set_verdict(actor: Actor, action: str, run: Run, grade: Grade, verdict: Verdict) -> None:
    attempt = grade.attempt
    # Without the reason, which may quote a chat that is later erased.
    change = {"from": OUTCOMES[grade.passed].value, "to": OUTCOMES[verdict.passed].value}
    subject = f"{run.benchmark.name}, run {run.number}, task {attempt.task_number}"
    audit.record(actor, action, subject, after={"criterion": grade.criterion.name, **change})
    grade.score, grade.passed = verdict.score, verdict.passed
    grade.save(update_fields=["score", "passed"])
    grades = attempt.grades.filter(grading_pass=run.grading_pass).select_related("criterion")
    passed, attempt.score = combine(
        [
            (
                parse_definition(each.criterion.definition).weight,
                Verdict(each.score, each.passed, ""),
            )
            for each in grades.order_by("id")
        ]
    )
    attempt.outcome = OUTCOMES[passed]
    attempt.save(update_fields=["outcome", "score"])
    run.overruled_at = timezone.now()
    run.save(update_fields=["overruled_at"])
    store_summary(run)
