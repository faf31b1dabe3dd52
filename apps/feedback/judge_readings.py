"""The rated answers to read, with what the reviewers and the judge said of each."""

from collections import defaultdict

from apps.core.api import Schema
from apps.core.paging import InvalidCursorError, Page
from apps.feedback.answer_ids import AnswerId, about
from apps.feedback.answers import page_of
from apps.feedback.calibration import Rated, Study
from apps.feedback.models import Rating
from apps.feedback.selectors import latest_by_each
from apps.grading.library import AnyJudge
from apps.traces.conversation import exchanges


class Said(Schema):
    score: float | None
    passed: bool | None
    reason: str


class Review(Schema):
    reviewer: str | None
    answer: str
    comments: list[str]


class Reading(Schema):
    prompt: str
    answer: str
    path: str
    people_passed: bool | None
    reviews: list[Review]
    saved: Said | None
    edited: Said | None


def readings(study: Study, found: list[Rated], *, cursor: str | None, limit: int) -> Page[Reading]:
    """A page of what `worth_reading` found. The cursor names the last answer of the one before."""
    if cursor:
        places = {str(each.subject): place for place, each in enumerate(study.rated)}
        if cursor not in places:
            raise InvalidCursorError
        found = [each for each in found if places[str(each.subject)] > places[cursor]]
    shown = found[:limit]
    rows = latest_by_each(study.ratings.filter(about(each.subject for each in shown)))
    by_subject: dict[AnswerId, list[Rating]] = defaultdict(list)
    related = ("reviewer", "version", "turn", "attempt__revision")
    for rating in rows.select_related(*related).prefetch_related("attempt__run"):
        by_subject[AnswerId(**rating.subject)].append(rating)
    turns = [each[0].turn for each in by_subject.values() if each[0].turn]
    texts = {AnswerId(e.turn.id, None): (e.question, e.answer) for e in exchanges(turns)}
    items = []
    for each in shown:
        if ratings := by_subject[each.subject]:
            attempt = ratings[0].attempt
            text = (
                (attempt.revision.prompt, attempt.answer or "") if attempt else texts[each.subject]
            )
            items.append(
                Reading(
                    prompt=text[0],
                    answer=text[1],
                    path=page_of(study.calibration.workspace, ratings[0]),
                    people_passed=each.passed,
                    reviews=[_review(study, rating) for rating in ratings],
                    saved=_said(study, study.judge, each),
                    edited=_said(study, study.draft, each),
                )
            )
    return Page(items, str(shown[-1].subject) if len(found) > limit else None)


def _said(study: Study, judge: AnyJudge | None, answer: Rated) -> Said | None:
    verdict = study.verdicts(judge).get(answer.subject) if judge else None
    return Said.model_validate(verdict) if verdict else None


def _review(study: Study, rating: Rating) -> Review:
    texts = (rating.answers.get(e.key) for e in rating.version.questions if e.kind == "text")
    return Review(
        reviewer=rating.reviewer.email if rating.reviewer else None,
        answer=study.question.in_words(rating.answers[study.question.key]),
        comments=[each for each in texts if each],
    )
