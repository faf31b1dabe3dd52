"""A reviewer's work on one answer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F, Q
from django.http import Http404
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Capability, User, Workspace
from apps.core.locks import lock_keys
from apps.datasets.models import Dataset
from apps.feedback import slots
from apps.feedback.answers import blank_rating
from apps.feedback.corrected_answers import add_to_dataset
from apps.feedback.marks import mark_turns
from apps.feedback.models import AboutAnswer, Item, Judgement, Rating, Scorecard
from apps.feedback.questions import weighted_score
from apps.feedback.selectors import within_reach
from apps.runs.models import Grade
from apps.traces.locks import lock_turns
from apps.traces.models import Turn
from apps.traces.reach import Reach

State = Rating.State


def own_rating(actor: Actor, workspace: Workspace, rating_id: Any) -> Rating:
    """An assignment opens one answer to them, and only for as long as it lasts."""
    own = Rating.objects.within(workspace).filter(reviewer=actor.user)
    rating: Rating = own.select_related("queue__dataset", "version", "scorecard").find(rating_id)
    if queue := rating.queue:
        if queue.archived_at or not queue.assignments.filter(reviewer=actor.user).exists():
            raise PermissionDenied("This queue is no longer assigned to you.")
    elif not (
        actor.can(Capability.READ)
        and own.filter(within_reach(Reach.of(actor, workspace)), id=rating.id).exists()
    ):
        raise Http404
    return rating


@transaction.atomic
def open_rating(
    *, answer: AboutAnswer, workspace: Workspace, scorecard: Scorecard, reviewer: User
) -> Rating:
    """For an answer that they came upon outside any queue."""
    lock_keys([reviewer.id.int])
    earlier = scorecard.ratings.filter(reviewer=reviewer, queue=None, **answer.subject)
    rating = earlier.filter(version=scorecard.latest).first()
    if rating is None:
        rating = blank_rating(answer, workspace, scorecard, reviewer)
        rating.save()
    return rating


def _lock(rating: Rating) -> list[Turn]:
    turns = lock_turns(rating.workspace_id, [rating.turn.trace_id] if rating.turn else [])
    if rating.queue:
        slots.lock(rating.queue)
    fresh = Rating.objects.select_for_update(no_key=True)
    try:
        rating.refresh_from_db(
            fields=["state", "answers", "blind_answers", "task_id"], from_queryset=fresh
        )
    except Rating.DoesNotExist:
        raise Http404 from None
    return turns


def keep_draft(*, rating: Rating, typed: Mapping[str, Sequence[str]], may_be_late: bool) -> None:
    """An automatic save that arrives just after its submit is out of date."""
    is_current = ~Q(state=State.SUBMITTED) if may_be_late else Q()
    Rating.objects.filter(is_current, id=rating.id).update(draft=typed, touched_at=timezone.now())


@transaction.atomic
def skip(*, rating: Rating) -> None:
    _lock(rating)
    if rating.queue:
        same = Rating.objects.filter(id=rating.id)
        slots.release(same, State.SKIPPED)
        same.filter(state=State.LAPSED).update(state=State.SKIPPED)


@transaction.atomic
def submit(*, rating: Rating, answers: Mapping[str, Any], dataset: Dataset | None = None) -> None:
    """Sending it again changes the same rating. `dataset` gets the corrected answer."""
    turns = _lock(rating)
    slots.hold(rating)
    rating.blind_answers = _blind_answers(rating)
    if rating.state == State.OPEN:
        Item.objects.filter(id=rating.item_id or 0).update(rated=F("rated") + 1)
        rating.state, rating.submitted_at = State.SUBMITTED, timezone.now()
    elif answers != rating.answers:
        rating.is_revised = True
    questions = rating.version.questions
    rating.answers, rating.score, rating.draft = answers, weighted_score(questions, answers), None
    for question in questions:
        if dataset and question.is_correction and question.key in answers:
            rating.task_id = add_to_dataset(rating, answers[question.key], dataset)
    rating.save()
    mark_turns(turns, rating.scorecard)


def _blind_answers(rating: Rating) -> Mapping[str, Any] | None:
    """Their first word on this answer, here or in another queue, if a judge's was then shown."""
    own = rating.scorecard.ratings.filter(reviewer=rating.reviewer_id, **rating.subject)
    first = own.filter(state=State.SUBMITTED).order_by("submitted_at").first()
    if first is None or first.blind_answers is not None:
        return first.blind_answers if first else None
    if not opinions_of_judges(first):
        return None
    scored = (each.key for each in first.version.questions if each.kind != "text")
    return {key: first.answers[key] for key in scored if key in first.answers}


class Opinion(NamedTuple):
    name: str
    passed: bool | None
    reason: str


def opinions_of_judges(rating: Rating) -> list[Opinion]:
    """Hidden until the rating is submitted, or they would sway it."""
    if rating.state != State.SUBMITTED:
        return []
    said = Judgement.objects.filter(is_trial=False, **rating.subject).order_by("id")
    found = list(said.values_list("name", "passed", "reason"))
    if attempt := rating.attempt:
        grades = Grade.objects.filter(attempt=attempt, grading_pass=attempt.run.grading_pass)
        found += grades.order_by("id").values_list("criterion__name", "passed", "reason")
    return list({each[0]: Opinion(*each) for each in found}.values())


def other_ratings(rating: Rating) -> list[Rating]:
    if rating.state != State.SUBMITTED:
        return []
    others = rating.scorecard.ratings.filter(state=State.SUBMITTED, **rating.subject)
    return list(others.exclude(reviewer=rating.reviewer_id).select_related("version", "reviewer"))


def previous_rating(rating: Rating) -> Rating | None:
    if rating.queue is None:
        return None
    own = rating.queue.ratings.filter(reviewer=rating.reviewer_id)
    return own.filter(created_at__lt=rating.created_at).order_by("-created_at").first()
